// The prior of a partial correlation. Each function takes and returns a value for every pair.
// A value that has an error of its own adds that `variance` to the prior's.

vector normal_log_densities(vector value, vector variance) {
  return -0.5 * (square(value) ./ variance + log(2 * pi() * variance));
}

/**
 * Where there is no edge, the partial correlation is negligible: normal around zero.
 */
vector spike_log_densities(vector value, vector variance, real size, real spike) {
  return normal_log_densities(value, variance + square(spike * size));
}

/**
 * At an edge, it is normal around plus or minus the typical size.
 */
vector slab_log_densities(vector value, vector variance, real size, real size_spread,
                          real positive) {
  vector[rows(value)] total = variance + square(size_spread * size);
  vector[rows(value)] if_positive = log(positive) + normal_log_densities(value - size, total);
  vector[rows(value)] sign_log_odds = logit(positive) + 2 * size * value ./ total;
  return if_positive + log1p_exp(-sign_log_odds);
}
