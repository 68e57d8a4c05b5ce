// Each quadratic's integral under the population. At its theta, the population of
// (log delta, log b) is (u, v) from the quadratic's centre, plus spread times two standard normals.
// Their posterior has the Cholesky factor root of its precision, and root times its mean is pull.
//
// No vector here is indexed by element, and scalars enter through rep_vector. That lets stanc
// differentiate them whole, several times as fast: `--debug-mem-patterns` must call them SoA.
real centre_theta = log(theta), centre_u = log(delta), centre_v = log(b);
real s11 = tau[1], s21 = tau[2] * L_omega[2, 1], s31 = tau[3] * L_omega[3, 1];
real s22 = tau[2] * L_omega[2, 2], s32 = tau[3] * L_omega[3, 2], s33 = tau[3] * L_omega[3, 3];
vector[N] level = height + rep_vector(0 * s11, N);
vector[N] slope_u = slope[:, 1] + rep_vector(0 * s11, N), slope_v = slope[:, 2] + rep_vector(0 * s11, N);
for (j in 1:J) {
  real moved = beta[j] - at_beta[j];
  vector[N] whole = rep_vector(moved, N);
  slope_u -= whole .* curvature[1, :, 2 + j];
  slope_v -= whole .* curvature[2, :, 2 + j];
  vector[N] along = slope[:, 2 + j] - 0.5 * whole .* curvature[2 + j, :, 2 + j];
  for (i in 1:(j - 1)) {
    real other = beta[i] - at_beta[i];
    along -= rep_vector(other, N) .* curvature[2 + j, :, 2 + i];
  }
  level += whole .* along;
}
// A theta stands for its whole cell, so no population is too narrow for the grid.
vector[N] sd_theta = sqrt(rep_vector(square(s11), N) + blur);
vector[N] z = (at[:, 1] - rep_vector(centre_theta, N)) ./ sd_theta;
vector[N] u = s21 * z + centre_u - at[:, 2], v = s31 * z + centre_v - at[:, 3];
vector[N] gradient_u = slope_u - uu .* u - uv .* v, gradient_v = slope_v - uv .* u - vv .* v;
vector[N] mixed = rep_vector(s22, N) .* uv + rep_vector(s32, N) .* vv;
vector[N] root_11 = sqrt(1 + s22 * (rep_vector(s22, N) .* uu + rep_vector(s32, N) .* uv) + s32 * mixed);
vector[N] root_21 = s33 * mixed ./ root_11;
vector[N] root_22 = sqrt(1 + rep_vector(square(s33), N) .* vv - square(root_21));
vector[N] pull_1 = (s22 * gradient_u + s32 * gradient_v) ./ root_11;
vector[N] pull_2 = (s33 * gradient_v - root_21 .* pull_1) ./ root_22;
vector[N] log_integral = level + log(width ./ (sd_theta .* root_11 .* root_22))
    + 0.5 * (u .* (slope_u + gradient_u) + v .* (slope_v + gradient_v)
             + square(pull_1) + square(pull_2) - square(z));
