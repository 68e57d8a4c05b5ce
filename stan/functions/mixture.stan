// The parts of mixture.stan. Each takes and returns a value for every pair. No vector is indexed
// by element, which lets Stan differentiate each as a whole, in a fraction of the time.

/**
 * The log likelihood of what is seen, with the label summed out: log_mix, on whole vectors.
 */
vector log_summed_out(vector probability, vector if_edge, vector if_not) {
  return log(probability .* if_edge + (1 - probability) .* if_not);
}

/**
 * The prior probability of an edge that shows in the signals. A pair's context can lift it to a
 * half at most: unbounded, the pairs of a smooth field would vouch for each other.
 */
vector visible_probabilities(real density, vector from_context) {
  return 0.5 * inv_logit(from_context + logit(2 * density));
}

/**
 * The null is normal.
 */
vector null_log_densities(vector y, real spread) {
  return -0.5 * square(y / spread) - log(spread * sqrt(2 * pi()));
}

/**
 * The slab keeps 2.5 spreads clear of the null. Were it free to lie on it, the density would be
 * undetermined, and any small bias would be an edge.
 */
vector slab_location(vector typical_z, real spread) {
  return sqrt(square(typical_z) + square(2.5 * spread));
}

vector logistic_densities(vector y, vector scale) {
  vector[rows(y)] tail = exp(-abs(y) ./ scale);
  return tail ./ (square(1 + tail) .* scale);
}

/**
 * The slab is logistic, around plus or minus its location. Its variance is that between edges,
 * plus the null's.
 */
vector slab_densities(vector y, vector location, vector between, real spread, real positive) {
  vector[rows(y)] scale = sqrt(square(between) + square(spread)) * (sqrt(3) / pi());
  return positive * logistic_densities(y - location, scale)
      + (1 - positive) * logistic_densities(y + location, scale);
}

/**
 * What the odds of a silent edge are proportional to. Such edges lie among those that show, where
 * the slab sits at its floor because a typical edge is too faint, and behind a common factor.
 */
vector hiding_room(vector visible, vector clearance, vector nodes, vector from_factor) {
  vector[rows(visible)] faint = square(square(square(2.5 * inv(clearance))));
  return visible + 10 * faint ./ nodes + 0.4 * abs(from_factor);
}

/**
 * Lets log odds beyond a knee grow only as their logarithm. Some pairs that look just like edges
 * are none, and without room for those they would all count as edges that a list has missed.
 */
vector damped(vector log_odds, real knee) {
  vector[rows(log_odds)] above = log1p_exp(log_odds);
  return log_odds - above + knee * asinh(above / knee);
}
