// The table over theta.
//
// The layers depend on one scalar, so they are run once, on plain numbers, at a few knots.
// Between two knots each edge weight is interpolated linearly in theta.

/**
 * The k with knots[k] <= theta < knots[k + 1]; the first or last interval beyond the ends.
 */
int find_interval(real theta, vector knots) {
  int k = 1;
  int after = rows(knots);
  while (after - k > 1) {
    int middle = (k + after) %/% 2;
    if (theta >= knots[middle]) {
      k = middle;
    } else {
      after = middle;
    }
  }
  return k;
}

/**
 * The shares of knots k and k + 1 at theta. Beyond the ends, the end knot has it all.
 */
vector knot_shares(real theta, vector knots, int k) {
  real t = fmin(1, fmax(0, (theta - knots[k]) / (knots[k + 1] - knots[k])));
  return [1 - t, t]';
}

/**
 * A log density that is zero between the end knots and falls off beyond them,
 * where the table knows nothing. A fit with a draw out there is redone on wider knots.
 */
real beyond_knots(real log_theta, vector knots) {
  real low = log(knots[1]);
  real high = log(knots[rows(knots)]);
  return -50 * square(fmax(0, fmax(low - log_theta, log_theta - high)) / (high - low));
}

/**
 * The moments of each bin's features. A bin is a run of pairs whose logits are nearly equal
 * wherever the posterior has mass.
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
 * The sum over all pairs of log(1 + exp(features * slope - b)), which is all that the Bernoulli
 * likelihood needs beyond totals. Each bin stands in as two points, at its mean logit plus and
 * minus its standard deviation: Gauss's two-point rule.
 *
 * @param moments The result of bin_moments()
 */
real binned_log_normaliser(data matrix moments, data vector bin_size, vector slope, real b) {
  int D = rows(slope);
  vector[rows(moments)] centre = moments[:, :D] * slope - b;
  // The floor keeps the gradient of sqrt finite in bins that have no spread.
  vector[rows(moments)] spread = sqrt(fmax(moments[:, (D + 1):] * to_vector(slope * slope'), 1e-20));
  return 0.5 * dot_product(bin_size, log1p_exp(centre - spread) + log1p_exp(centre + spread));
}
