// Bayesian graph structure learning with an unrolled network (Wasserman and Mateos, 2024).
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/priors.stan
  #include functions/log_odds.stan
}
data {
  int<lower=1> G;                              // graphs
  array[G] int<lower=2> nodes;                 // of each graph
  int<lower=1> P;                              // pairs, graph after graph
  vector[P] distance;

  int<lower=1, upper=P> L;                     // pairs with a known label
  array[L] int<lower=1, upper=P> labelled;     // which those are
  array[L] int<lower=1, upper=G> graph;        // the graph of each
  array[L] int<lower=0, upper=1> label;
  int<lower=0> J;                              // covariates; none in the paper's model
  matrix[L, J] x;                              // standardised

  int<lower=1> depth;                          // layers of the network
  int<lower=0, upper=1> accelerated;
  int<lower=0> K;                              // knots of its table; 0 does without
  positive_ordered[K] knots;                   // values of theta
  int<lower=0, upper=1> exact_beyond;          // run the layers if theta leaves the table

  vector[2] prior_theta;
  vector[3] prior_delta;
  vector[3] prior_b;
  vector[2] prior_beta;

  int<lower=0, upper=1> pointwise;             // write log_lik_pair and label_rep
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
model {
  vector[L] weight = dpg_weights(theta, table, knots, exact_beyond,
                                 distance, nodes, depth, accelerated, labelled);

  theta ~ lognormal(prior_theta[1], prior_theta[2]);
  delta ~ generalized_gamma(prior_delta[1], prior_delta[2], prior_delta[3]);
  b ~ generalized_gamma(prior_b[1], prior_b[2], prior_b[3]);
  beta ~ sinh_normal(prior_beta[1], prior_beta[2]);

  label ~ bernoulli_logit(log_odds(weight, x, delta, b, beta));
}
generated quantities {
  // Predictions and LOO come from here. If you change the statement about label, change these too.
  real log_lik;                                // of all the labels together
  vector[pointwise * L] log_lik_pair;
  array[pointwise * L] int label_rep;
  {
    vector[L] weight = dpg_weights(theta, table, knots, exact_beyond,
                                   distance, nodes, depth, accelerated, labelled);
    vector[L] eta = log_odds(weight, x, delta, b, beta);
    log_lik = bernoulli_logit_lpmf(label | eta);
    for (i in 1:(pointwise * L)) {
      log_lik_pair[i] = bernoulli_logit_lpmf(label[i] | eta[i]);
      label_rep[i] = bernoulli_logit_rng(eta[i]);
    }
  }
}
