// Bayesian graph structure learning with an unrolled network (Wasserman and Mateos, 2024).
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/priors.stan
  #include functions/log_odds.stan
}
data {
  #include blocks/labelled_graphs.stan
  int<lower=0> K;                              // knots of its table; 0 does without
  positive_ordered[K] knots;                   // values of theta
  int<lower=0, upper=1> exact_beyond;          // run the layers if theta leaves the table

  #include blocks/prior_data.stan
  int<lower=0, upper=1> pointwise;             // write a value for each labelled pair
}
transformed data {
  matrix[L, K] table = dpg_table(knots, distance, nodes, depth, accelerated, labelled);
}
parameters {
  real<lower=0> theta;                         // sparsity: the larger, the fewer edges
  real<lower=0> delta;                         // the log odds that a unit of weight is worth
  real<lower=0> b;                             // minus the log odds of a pruned pair
  vector[J] beta;
}
transformed parameters {
  real log_lik;                                // of all the labels together
  vector[pointwise * L] pair_log_odds;
  {
    vector[L] weight = dpg_weights(theta, table, knots, exact_beyond,
                                   distance, nodes, depth, accelerated, labelled);
    // The likelihood. Sampling, predictions and LOO all follow a change to this one line.
    vector[L] eta = log_odds(weight, x, delta, b, beta);
    log_lik = bernoulli_logit_lpmf(label | eta);
    pair_log_odds = head(eta, pointwise * L);
  }
}
model {
  #include blocks/priors.stan
  target += log_lik;
}
generated quantities {
  #include blocks/pointwise.stan
}
