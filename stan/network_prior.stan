// Normal means under the unrolled network: its weights give each pair's prior log odds of an edge.
// On the estimates that expectation propagation leaves, this gives the parameters of signals.stan
// with distances. The layers come as their table over theta.
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/priors.stan
  #include functions/log_odds.stan
  #include functions/spike_and_slab.stan
}
data {
  int<lower=1> P;                              // pairs
  vector<lower=0>[P] count;                    // how many like it each one stands for
  vector[P] estimate;
  vector<lower=0>[P] error;
  int<lower=2> K;
  positive_ordered[K] knots;                   // values of theta, which cover its prior
  matrix[P, K] table;                          // the network's weights at each
  int<lower=0> J;                              // covariates
  matrix[P, J] x;
  #include blocks/prior_data.stan
}
transformed data {
  vector[P] variance = square(error);
  row_vector[K] least_weight;
  for (k in 1:K) {
    least_weight[k] = min(table[:, k]);
  }
}
parameters {
  real<lower=log(knots[1]), upper=log(knots[K])> log_theta;
  real<lower=0> delta;
  // The sampler's coordinate for b. Where no pair is pruned, delta times the least weight cancels it.
  real free_b;
  vector[J] beta;
  real<lower=0, upper=1> ceiling;
  #include blocks/spike_and_slab_parameters.stan
}
transformed parameters {
  real theta = exp(log_theta);
  real b, log_lik, edge_share;
  {
    int k = find_interval(theta, knots);
    vector[2] shares = knot_shares(theta, knots[k:(k + 1)]);
    real shifted_b = free_b + delta * least_weight[k:(k + 1)] * shares;
    b = log1p_exp(shifted_b);
    jacobian += log_theta + log_inv_logit(shifted_b);

    vector[P] weight = table[:, k:(k + 1)] * shares;
    vector[P] chance = ceiling * inv_logit(log_odds(weight, x, delta, b, beta));
    vector[P] if_none = spike_log_densities(estimate, variance, size, spike);
    vector[P] if_edge = slab_log_densities(estimate, variance, size, size_spread, positive);
    log_lik = dot_product(count, if_edge + log(chance + (1 - chance) .* exp(if_none - if_edge)));
    edge_share = dot_product(count, chance) / sum(count);
  }
}
model {
  #include blocks/priors.stan
  ceiling ~ beta(6, 2);
  #include blocks/spike_and_slab_priors.stan
  target += log_lik;
}
