// The table over theta.
//
// The layers depend on one scalar, so they are run once, on plain numbers, at a few knots.
// Between two knots each edge weight is interpolated linearly in theta.

/**
 * The k with knots[k] <= theta < knots[k + 1]; the first or last interval beyond the ends.
 */
int find_interval(real theta, vector knots) {
  int k = 1;
  while (k < rows(knots) - 1 && theta >= knots[k + 1]) {
    k += 1;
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
 * Groups the pairs whose weights are nearly equal throughout one interval.
 *
 * Pruned pairs share the first bin. The others widen geometrically, which keeps the logits
 * in the bin that straddles probability 1/2 close together whatever delta is.
 *
 * @param weight One row per pair: its weight at the left and at the right knot
 * @param unit The weight below which bins are about evenly spaced
 * @param growth The log of the ratio between neighbouring bins' widths
 * @param most The largest number of bins
 * @return One row per non-empty bin: the count; the mean left and right weight;
 *   the left variance, the covariance and the right variance
 */
matrix bin_pairs(data matrix weight, data real unit, data real growth, int most) {
  array[rows(weight)] int bin;
  matrix[most, 6] sums = rep_matrix(0, most, 6);
  array[most] int used;
  int n_used = 0;
  for (p in 1:rows(weight)) {
    bin[p] = weight[p, 1] + weight[p, 2] == 0
             ? 1
             : to_int(fmin(most, 2 + log1p(0.5 * (weight[p, 1] + weight[p, 2]) / unit) / growth));
    sums[bin[p], 1] += 1;
    sums[bin[p], 2] += weight[p, 1];
    sums[bin[p], 3] += weight[p, 2];
  }
  for (p in 1:rows(weight)) {
    real left = weight[p, 1] - sums[bin[p], 2] / sums[bin[p], 1];
    real right = weight[p, 2] - sums[bin[p], 3] / sums[bin[p], 1];
    sums[bin[p], 4] += left * left;
    sums[bin[p], 5] += left * right;
    sums[bin[p], 6] += right * right;
  }
  for (i in 1:most) {
    if (sums[i, 1] > 0) {
      sums[i, 2:6] = sums[i, 2:6] / sums[i, 1];
      n_used += 1;
      used[n_used] = i;
    }
  }
  return sums[used[1:n_used]];
}

/**
 * The sum over all pairs of log(1 + exp(delta * weight - b)), which is all that the Bernoulli
 * likelihood needs beyond totals. Each bin stands in as two points, at its mean plus and
 * minus its standard deviation: Gauss's two-point rule.
 *
 * @param bins The result of bin_pairs()
 * @param share The result of knot_shares()
 */
real binned_log_normaliser(data matrix bins, vector share, real delta, real b) {
  vector[3] products = [square(share[1]), 2 * share[1] * share[2], square(share[2])]';
  vector[rows(bins)] centre = bins[:, 2:3] * (delta * share) - b;
  // The floor keeps the gradient of sqrt finite in bins that have no spread.
  vector[rows(bins)] spread = delta * sqrt(fmax(bins[:, 4:6] * products, 1e-30));
  return 0.5 * dot_product(bins[:, 1], log1p_exp(centre - spread) + log1p_exp(centre + spread));
}
