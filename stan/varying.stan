// The model of gslbnn.stan, where each graph has its own theta, delta and b.
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/priors.stan
  #include functions/effects.stan
  #include functions/log_odds.stan
}
data {
  int<lower=1> G;                              // graphs
  array[G] int<lower=2> nodes;                 // of each graph
  int<lower=1> P;                              // pairs, graph after graph
  vector[P] distance;

  int<lower=1, upper=P> L;                     // pairs with a known label
  array[L] int<lower=1, upper=P> labelled;     // which those are, ascending
  array[L] int<lower=1, upper=G> graph;        // the graph of each
  array[L] int<lower=0, upper=1> label;
  int<lower=0> J;                              // covariates
  matrix[L, J] x;                              // standardised

  int<lower=1> depth;                          // layers of the network
  int<lower=0, upper=1> accelerated;
  int<lower=0> K;                              // knots of each graph's table; 0 does without
  array[G] positive_ordered[K] knots;          // values of theta
  int<lower=0, upper=1> exact_beyond;          // run the layers if a theta leaves its table
  array[G] matrix[3, 4 + J] guess;             // see graph_effects_jacobian()

  vector[2] prior_theta;
  vector[3] prior_delta;
  vector[3] prior_b;
  vector[2] prior_beta;
  vector<lower=0>[3] prior_tau;                // its means

  int<lower=0, upper=1> pointwise;             // write log_lik_pair and label_rep
}
transformed data {
  // Each graph's part of the data, padded to the length of the longest.
  array[G] int count = zeros_int_array(G), pairs;
  for (i in 1:L) {
    count[graph[i]] += 1;
  }
  for (g in 1:G) {
    pairs[g] = choose(nodes[g], 2);
  }
  array[G] int last = cumulative_sum(count), last_pair = cumulative_sum(pairs);
  array[G] vector[max(pairs)] own_distance;
  array[G, max(count)] int own_labelled = rep_array(1, G, max(count));
  array[G] matrix[max(count), K] table;
  for (g in 1:G) {
    own_distance[g, :pairs[g]] = segment(distance, last_pair[g] - pairs[g] + 1, pairs[g]);
    for (i in 1:count[g]) {
      own_labelled[g, i] = labelled[last[g] - count[g] + i] - last_pair[g] + pairs[g];
    }
    table[g] = dpg_table(knots[g], own_distance[g], {nodes[g]}, depth, accelerated, own_labelled[g]);
  }
}
parameters {
  real<lower=0> theta;                         // the medians over graphs
  real<lower=0> delta;
  real<lower=0> b;
  vector[J] beta;                              // the same in every graph
  vector<lower=0>[3] tau;                      // the spread of log theta, log delta and log b
  cholesky_factor_corr[3] L_omega;             // their correlations
  array[G] vector[3] z;
}
transformed parameters {
  array[G] vector[3] effect = graph_effects_jacobian(
      z, log([theta, delta, b]'), diag_pre_multiply(tau, L_omega), beta, guess);
  vector[G] theta_graph = exp(to_vector(effect[:, 1]));
  vector[G] delta_graph = exp(to_vector(effect[:, 2]));
  vector[G] b_graph = exp(to_vector(effect[:, 3]));
}
model {
  theta ~ lognormal(prior_theta[1], prior_theta[2]);
  delta ~ generalized_gamma(prior_delta[1], prior_delta[2], prior_delta[3]);
  b ~ generalized_gamma(prior_b[1], prior_b[2], prior_b[3]);
  beta ~ sinh_normal(prior_beta[1], prior_beta[2]);
  tau ~ gamma(2, 2 ./ prior_tau);
  L_omega ~ lkj_corr_cholesky(2);

  effect ~ multi_normal_cholesky(log([theta, delta, b]'), diag_pre_multiply(tau, L_omega));

  for (g in 1:G) {
    if (count[g] > 0) {
      int first = last[g] - count[g] + 1;
      vector[count[g]] weight = dpg_weights(theta_graph[g], table[g], knots[g], exact_beyond,
          own_distance[g], {nodes[g]}, depth, accelerated, own_labelled[g])[:count[g]];
      label[first:last[g]] ~ bernoulli_logit(
          log_odds(weight, x[first:last[g]], delta_graph[g], b_graph[g], beta));
    }
  }
}
generated quantities {
  // Predictions and LOO come from here. If you change the statement about label, change these too.
  real log_lik;                                // of all the labels together
  vector[pointwise * L] log_lik_pair;
  array[pointwise * L] int label_rep;
  {
    vector[L] eta;
    for (g in 1:G) {
      if (count[g] > 0) {
        int first = last[g] - count[g] + 1;
        vector[count[g]] weight = dpg_weights(theta_graph[g], table[g], knots[g], exact_beyond,
            own_distance[g], {nodes[g]}, depth, accelerated, own_labelled[g])[:count[g]];
        eta[first:last[g]] = log_odds(weight, x[first:last[g]], delta_graph[g], b_graph[g], beta);
      }
    }
    log_lik = bernoulli_logit_lpmf(label | eta);
    for (i in 1:(pointwise * L)) {
      log_lik_pair[i] = bernoulli_logit_lpmf(label[i] | eta[i]);
      label_rep[i] = bernoulli_logit_rng(eta[i]);
    }
  }
}
