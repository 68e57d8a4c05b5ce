// The sampler's coordinates.
//
// The posterior of the unconstrained parameters u can be narrow, bent, or split into
// rival modes. A chart maps the sampler's z to u = centre + scale * z. The posterior is shared
// out among the charts, in proportion to a normal mixture, and the sampler sees the sum of the
// shares: one bump close to a standard normal. Drawing a chart afterwards, in proportion to its
// term, gives an exact posterior draw, however poor the mixture is. With one chart this is an
// ordinary change of location and scale.

/**
 * The parameters (theta, delta, b, beta...) at u.
 *
 * Delta and b are exponential in u below their units and linear above; beta is linear below its
 * unit and exponential above. Where the likelihood bounds a coefficient, a linear scale keeps
 * that wall from being so steep that the sampler diverges.
 */
vector constrain(vector u, vector unit) {
  int J = rows(u) - 3;
  return unit .* append_row([exp(u[1]), log1p_exp(u[2]), log1p_exp(u[3])]', sinh(tail(u, J)));
}

/**
 * The log Jacobian determinant of constrain().
 */
real constrain_log_det(vector u, vector unit) {
  int J = rows(u) - 3;
  return sum(log(unit)) + u[1] + sum(log_inv_logit(u[2:3])) + sum(log(cosh(tail(u, J))));
}

/**
 * The log of chart m's share of the posterior at u, times the Jacobian of its map.
 *
 * @param scale Lower triangular, with a positive diagonal
 * @param mass The mixture's weights
 */
real chart_log_weight(vector u, int m, array[] vector centre, array[] matrix scale, vector mass) {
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
