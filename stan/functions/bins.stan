// The likelihood of very many labels, from a few hundred terms.
//
// Between two knots the log odds are linear in 2 + J features: the weights at both knots, and x.
// A bin is a run of pairs whose log odds are nearly equal wherever the posterior has mass.

/**
 * The positions of a D x D matrix's upper triangle, row by row: their rows, then their columns.
 */
array[,] int upper_triangle(int D) {
  array[2, choose(D + 1, 2)] int position;
  int n = 0;
  for (i in 1:D) {
    for (j in i:D) {
      n += 1;
      position[:, n] = {i, j};
    }
  }
  return position;
}

/**
 * Each bin's mean features.
 *
 * @param features One row per pair, bin after bin
 */
matrix bin_means(matrix features, array[] int bin_size) {
  matrix[size(bin_size), cols(features)] means;
  int first = 1;
  for (i in 1:size(bin_size)) {
    int n = bin_size[i];
    means[i] = rep_row_vector(1.0 / n, n) * block(features, first, 1, n, cols(features));
    first += n;
  }
  return means;
}

/**
 * The upper triangle of each bin's covariance, with what lies off the diagonal doubled.
 */
matrix bin_covariances(matrix features, matrix means, array[] int bin_size, array[,] int upper_at) {
  int D = cols(features);
  matrix[size(bin_size), size(upper_at[1])] packed;
  int first = 1;
  for (i in 1:size(bin_size)) {
    int n = bin_size[i];
    matrix[D, D] covariance = crossprod(block(features, first, 1, n, D) - rep_matrix(means[i], n)) / n;
    for (m in 1:cols(packed)) {
      packed[i, m] = (1 + (upper_at[1, m] < upper_at[2, m])) * covariance[upper_at[1, m], upper_at[2, m]];
    }
    first += n;
  }
  return packed;
}

/**
 * The sum over all pairs of log(1 + exp(log odds)). Each bin stands in as two points, at its mean
 * log odds plus and minus their standard deviation: Gauss's two-point rule.
 *
 * @param slope Of the log odds in each feature
 */
real binned_log_normaliser(vector centre, vector slope, data matrix covariances,
                           data vector bin_size, array[,] int upper_at) {
  // The floor keeps the gradient of sqrt finite in bins that have no spread.
  vector[rows(centre)] spread
      = sqrt(fmax(covariances * (slope[upper_at[1]] .* slope[upper_at[2]]), 1e-20));
  return 0.5 * dot_product(bin_size, log1p_exp(centre - spread) + log1p_exp(centre + spread));
}
