// Two families of priors that Stan lacks.

/**
 * Prentice's generalized gamma. It is lognormal(mu, sigma) at q = 0, and at q = sigma a gamma
 * with mean exp(mu) and shape 1 / sigma^2. The larger q, the lighter the upper tail.
 */
real generalized_gamma_lpdf(real y, real mu, real sigma, real q) {
  if (q == 0) {
    return lognormal_lpdf(y | mu, sigma);
  }
  real shape = inv_square(q);
  real w = q * (log(y) - mu) / sigma;
  return shape * (w - exp(w) + log(shape)) - lgamma(shape) + log(q / sigma / y);
}

/**
 * The density of scale * sinh(u), where u ~ normal(0, sigma). It is close to a normal for a small
 * sigma. A large one gives a peak at zero and long tails.
 */
real sinh_normal_lpdf(vector y, real scale, real sigma) {
  return normal_lpdf(asinh(y / scale) | 0, sigma) - sum(log(hypot(scale, y)));
}
