// The sampler's coordinates.
//
// The posterior of the unconstrained parameters u can be narrow, bent, or split into
// several modes. A component maps the sampler's z to u = centre + scale * z. The posterior is shared
// out among the components, in proportion to a normal mixture, and the sampler sees the sum of the
// shares: one bump close to a standard normal. Drawing a component afterwards, in proportion to its
// term, gives an exact posterior draw, however poor the mixture is. With one component this is an
// ordinary change of location and scale.

/**
 * The parameters (theta, delta, b, beta...) at u, followed by the log Jacobian determinant.
 *
 * Delta and b are exponential in u below their units and linear above; beta is linear below its
 * unit and exponential above. Where the likelihood bounds a coefficient, a linear scale keeps
 * that wall from being so steep that the sampler diverges.
 *
 * The path runs through the conditional modes, given at some thetas. Measuring from it straightens
 * the ridge on which b and beta make up for a change in theta or delta.
 *
 * @param unit Of b and of each beta
 * @param path One column per theta: the log of delta's unit, then the offsets of the
 *   coordinates of b and beta, then their slopes in delta
 */
vector constrain(vector u, data vector unit, data vector path_theta, data matrix path) {
  int n = rows(unit);
  real theta = exp(u[1]);
  int k = find_interval(theta, path_theta);
  vector[rows(path)] here = path[:, k:(k + 1)]
      * knot_shares(fmin(fmax(theta, path_theta[1]), path_theta[cols(path)]),
                    path_theta[k:(k + 1)]);
  real delta = exp(here[1]) * log1p_exp(u[2]);
  vector[n] v = tail(u, n) + segment(here, 2, n) + delta * tail(here, n);
  vector[n + 3] result;
  result[1] = theta;
  result[2] = delta;
  result[3] = unit[1] * log1p_exp(v[1]);
  result[n + 3] = u[1] + here[1] + log_inv_logit(u[2]) + log_inv_logit(v[1]) + sum(log(unit));
  for (j in 2:n) {
    result[j + 2] = unit[j] * sinh(v[j]);
    result[n + 3] += log(cosh(v[j]));
  }
  return result;
}

/**
 * The log of component m's share of the posterior at u, times the Jacobian of its map.
 *
 * @param scale Lower triangular, with a positive diagonal
 * @param mass The mixture's weights
 */
real component_log_weight(vector u, int m, array[] vector centre, array[] matrix scale, vector mass) {
  real log_jacobian = sum(log(diagonal(scale[m])));
  vector[rows(mass)] claim;
  if (rows(mass) == 1) {
    return log_jacobian;
  }
  for (other in 1:rows(mass)) {
    claim[other] = log(mass[other]) + multi_normal_cholesky_lpdf(u | centre[other], scale[other]);
  }
  return claim[m] - log_sum_exp(claim) + log_jacobian;
}
