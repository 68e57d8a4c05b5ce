// The sampler's coordinates.
//
// The posterior of u = (log theta, log delta, log b, ...) can be narrow, bent, or split into
// rival modes. A chart maps the sampler's z to u = centre + scale * z. The posterior is shared
// out among the charts, in proportion to a normal mixture, and the sampler sees the sum of the
// shares: one bump close to a standard normal. Drawing a chart afterwards, in proportion to its
// term, gives an exact posterior draw, however poor the mixture is. With one chart this is an
// ordinary change of location and scale.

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
