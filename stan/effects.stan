// Which pairs a term of a regression affects. Each pair's effect is zero, or comes from a slab: a
// mixture of normals whose sizes lie on a grid. The effects, and the spread between graphs, are
// summed out beforehand, so only what a term's pairs share is sampled.
data {
  int<lower=1> T;                              // terms
  int<lower=1> P;                              // pairs
  int<lower=1> K;                              // sizes
  vector[K] log_size;                          // in standard errors of a typical pair
  array[T] vector<lower=0>[P] count;           // how many like it each pair stands for
  array[T] vector<lower=0, upper=1>[P] is_edge;   // of the pooled network
  array[T] vector<lower=0>[P] if_zero;         // the likelihood without an effect
  array[T] matrix<lower=0>[P, 2 * K] if_size;  // with each size, away from zero and then towards it
}
parameters {
  vector<lower=0, upper=1>[T] edges_affected;  // the share of the pooled network's edges
  vector<lower=0, upper=1>[T] others_affected; // the share of its other pairs
  vector[T] log_effect_size;
  vector<lower=0, upper=1>[T] strengthened;    // the share of effects that lead away from zero
}
model {
  edges_affected ~ beta(1, 4);
  others_affected ~ beta(1, 15);
  log_effect_size ~ normal(1.4, 0.7);
  strengthened ~ beta(1, 1);

  for (t in 1:T) {
    vector[K] sizes = softmax(-2 * square(log_size - log_effect_size[t]));
    vector[2 * K] slab = append_row(strengthened[t] * sizes, (1 - strengthened[t]) * sizes);
    vector[P] share = others_affected[t] + (edges_affected[t] - others_affected[t]) * is_edge[t];
    target += dot_product(count[t], log((1 - share) .* if_zero[t] + share .* (if_size[t] * slab)));
  }
}
