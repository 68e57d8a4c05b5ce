// Normal means: each estimate is its effect plus a normal error, and each effect comes from a spike
// or from a slab. The effects are summed out. On the estimates that expectation propagation leaves,
// this gives the five parameters of signals.stan.
functions {
  #include functions/spike_and_slab.stan
}
data {
  int<lower=1> P;                              // bins of pairs that are alike
  vector<lower=0>[P] count;
  vector[P] estimate;
  vector<lower=0>[P] error;
  vector[2] prior_share;                       // the location and scale of logit(edge_share)
}
transformed data {
  vector[P] variance = square(error);
}
parameters {
  real<lower=0, upper=1> edge_share;           // the prior probability of an edge
  #include blocks/spike_and_slab_parameters.stan
}
transformed parameters {
  real log_lik;
  {
    vector[P] if_none = log1m(edge_share) + spike_log_densities(estimate, variance, size, spike);
    vector[P] if_edge = log(edge_share)
                        + slab_log_densities(estimate, variance, size, size_spread, positive);
    log_lik = dot_product(count, if_edge + log1p_exp(if_none - if_edge));
  }
}
model {
  #include blocks/edge_share_prior.stan
  #include blocks/spike_and_slab_priors.stan
  target += log_lik;
}
