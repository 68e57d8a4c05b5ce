// The parts of mixture.stan. Each takes and returns a value for every pair.

/**
 * The log likelihood of what is seen, with the label summed out: log_mix, on whole vectors.
 */
vector log_summed_out(vector log_odds, vector if_edge, vector if_not) {
  return log(inv_logit(log_odds) .* if_edge + inv_logit(-log_odds) .* if_not);
}

vector normal_log_densities(vector y, real spread) {
  return -0.5 * square(y / spread) - log(spread * sqrt(2 * pi()));
}

vector logistic_densities(vector y, vector scale) {
  vector[rows(y)] tail = exp(-abs(y) ./ scale);
  return tail ./ (square(1 + tail) .* scale);
}

/**
 * The z score of an edge that shows: logistic, with this standard deviation, around plus or minus
 * its location.
 */
vector slab_densities(vector y, vector location, vector sd, real positive) {
  vector[rows(y)] scale = sd * (sqrt(3) / pi());
  return positive * logistic_densities(y - location, scale)
      + (1 - positive) * logistic_densities(y + location, scale);
}

/**
 * Log odds grow as z squared. Beyond about 4 this makes them grow as log z, so that labels can
 * contradict a strong dependence.
 */
vector damped(vector log_odds) {
  return 4 * asinh(log_odds / 4);
}
