// The likelihood of very many labels, from a few hundred terms.
//
// Between two knots the log odds are linear in 2 + J features: the weights at both knots, and x.
// A bin is a run of pairs whose log odds are nearly equal wherever the posterior has mass.

/**
 * The moments of each bin's features.
 *
 * @param features One row per pair, bin after bin
 * @return One row per bin: the means of the D features, then their D x D covariance
 */
matrix bin_moments(matrix features, array[] int bin_size) {
  int D = cols(features);
  matrix[size(bin_size), D + D * D] moments;
  int first = 1;
  for (i in 1:size(bin_size)) {
    int n = bin_size[i];
    matrix[n, D] members = block(features, first, 1, n, D);
    row_vector[D] means = rep_row_vector(1.0 / n, n) * members;
    moments[i] = append_col(means, to_row_vector(crossprod(members - rep_matrix(means, n))) / n);
    first += n;
  }
  return moments;
}

/**
 * The log odds of pairs given by their features, at these shares of the two knots.
 */
vector feature_log_odds(data matrix features, vector shares, real delta, real b, vector beta) {
  return log_odds(features[:, :2] * shares, features[:, 3:(2 + rows(beta))], delta, b, beta);
}

/**
 * The Bernoulli log likelihood: the edges' log odds, less log(1 + exp(log odds)) of every pair.
 * In that sum each bin stands in as two points, at its mean plus and minus its standard
 * deviation: Gauss's two-point rule.
 *
 * @param moments The result of bin_moments()
 * @param mean_edge One row: the mean features of the edges
 */
real binned_log_lik(data matrix moments, data vector bin_size, data matrix mean_edge, int edges,
                    vector shares, real delta, real b, vector beta) {
  int D = cols(mean_edge);
  vector[D] slope = append_row(delta * shares, beta);
  vector[rows(moments)] centre = feature_log_odds(moments[:, :D], shares, delta, b, beta);
  // The floor keeps the gradient of sqrt finite in bins that have no spread.
  vector[rows(moments)] spread = sqrt(fmax(moments[:, (D + 1):] * to_vector(slope * slope'), 1e-20));
  return edges * feature_log_odds(mean_edge, shares, delta, b, beta)[1]
         - 0.5 * dot_product(bin_size, log1p_exp(centre - spread) + log1p_exp(centre + spread));
}
