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
 * Lets log odds beyond a knee grow only as their logarithm. Some pairs that look just like edges
 * are none, and without room for those they would all count as edges that a list has missed.
 */
vector damped(vector log_odds, real knee) {
  vector[rows(log_odds)] above = log1p_exp(log_odds);
  return log_odds - above + knee * asinh(above / knee);
}
