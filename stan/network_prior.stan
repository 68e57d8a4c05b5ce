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
  row_vector[K] mean_weight = count' * table / sum(count);
  row_vector[K] typical_weight = sqrt(count' * square(table) / sum(count));
}
parameters {
  real<lower=log(knots[1]), upper=log(knots[K])> log_theta;
  // The sampler's coordinates. Logarithms of delta and b would meet walls that grow exponentially
  // steep, and a ridge along which delta times the mean weight cancels b.
  real free_delta, free_b;
  vector[J] beta;
  real<lower=0, upper=1> ceiling;
  #include blocks/spike_and_slab_parameters.stan
}
transformed parameters {
  real theta = exp(log_theta);
  real delta, b, log_lik, edge_share;
  {
    int k = find_interval(theta, knots);
    vector[2] shares = knot_shares(theta, knots[k:(k + 1)]);
    real unit = 0.5 / (typical_weight[k:(k + 1)] * shares);
    delta = unit * log1p_exp(free_delta);
    real shifted_b = free_b + delta * mean_weight[k:(k + 1)] * shares;
    b = log1p_exp(shifted_b);
    jacobian += log_theta + log(unit) + log_inv_logit(free_delta) + log_inv_logit(shifted_b);

    vector[P] weight = table[:, k:(k + 1)] * shares;
    vector[P] chance = ceiling * inv_logit(log_odds(weight, x, delta, b, beta));
    vector[P] if_none = spike_log_densities(estimate, variance, size, spike);
    vector[P] if_edge = slab_log_densities(estimate, variance, size, size_spread, positive);
    // The larger of the two is taken out, so that neither overflows.
    vector[P] larger = fmax(if_none, if_edge);
    log_lik = dot_product(count, larger + log((1 - chance) .* exp(if_none - larger)
                                              + chance .* exp(if_edge - larger)));
    edge_share = dot_product(count, chance) / sum(count);
  }
}
model {
  #include blocks/priors.stan
  ceiling ~ beta(6, 2);
  #include blocks/spike_and_slab_priors.stan
  target += log_lik;
}
