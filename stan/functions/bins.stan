// The likelihood of very many labels, from a few hundred terms.
//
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
 * The upper triangle of each bin's covariance between two knots, with what lies off the diagonal
 * doubled. Every vector has one value per bin.
 */
matrix packed_covariances(array[] vector weight_variance, vector between_knots,
                          array[,] vector weight_with_x, array[,] vector x_with_x,
                          array[,] int upper_at) {
  matrix[rows(between_knots), size(upper_at[1])] packed;
  for (m in 1:cols(packed)) {
    int i = upper_at[1, m], j = upper_at[2, m];
    if (j <= 2) {
      packed[:, m] = i == j ? weight_variance[i] : 2 * between_knots;
    } else {
      packed[:, m] = (1 + (i < j)) * (i <= 2 ? weight_with_x[i, j - 2] : x_with_x[i - 2, j - 2]);
    }
  }
  return packed;
}

/**
 * The sum over all pairs of log(1 + exp(log odds)). Each bin stands in as two points, at its mean
 * log odds plus and minus their standard deviation: Gauss's two-point rule.
 */
real binned_log_normaliser(vector centre, vector variance, data vector bin_size) {
  // In a bin with no spread the variance may round below zero, and sqrt has no gradient.
  vector[rows(centre)] spread = sqrt(abs(variance) + 1e-20);
  // Mirrored below zero, where exp is safe. Unlike log1p_exp, exp and log work on whole vectors.
  vector[rows(centre)] reach = abs(centre);
  return 0.5 * dot_product(
      bin_size, centre + reach + log((1 + exp(spread - reach)) .* (1 + exp(-spread - reach))));
}
