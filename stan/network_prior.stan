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
  int<lower=1> B;                              // bins of pairs whose estimates are alike
  vector[B] estimate;
  vector<lower=0>[B] error;
  int<lower=1> P;                              // pairs
  array[P] int<lower=1, upper=B> bin;
  vector<lower=0>[P] count;                    // how many like it each one stands for
  int<lower=2> K;
  positive_ordered[K] knots;                   // values of theta, which cover its prior
  matrix[P, K] table;                          // the network's weights at each
  int<lower=0> J;                              // covariates
  matrix[P, J] x;
  #include blocks/prior_data.stan
}
transformed data {
  vector[B] variance = square(error);
  vector[B] count_in_bin = zeros_vector(B);
  for (p in 1:P) {
    count_in_bin[bin[p]] += count[p];
  }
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
    vector[B] if_none = spike_log_densities(estimate, variance, size, spike);
    vector[B] if_edge = slab_log_densities(estimate, variance, size, size_spread, positive);
    vector[P] ratio = exp(if_none - if_edge)[bin];
    log_lik = dot_product(count_in_bin, if_edge)
              + dot_product(count, log(ratio + chance .* (1 - ratio)));
    edge_share = dot_product(count, chance) / sum(count);
  }
}
model {
  #include blocks/priors.stan
  ceiling ~ beta(6, 2);
  #include blocks/spike_and_slab_priors.stan
  target += log_lik;
}
