/**
 * The log odds that each pair is an edge, from the network's weight and the pair's covariates.
 */
vector log_odds(vector weight, matrix x, real delta, real b, vector beta) {
  return delta * weight - b + x * beta;
}
