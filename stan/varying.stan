// The model of gslbnn.stan, where each graph has its own theta, delta and b.
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/priors.stan
  #include functions/effects.stan
  #include functions/log_odds.stan
}
data {
  #include blocks/labelled_graphs.stan
  int<lower=0> K;                              // knots of each graph's table; 0 does without
  array[G] positive_ordered[K] knots;          // values of theta
  int<lower=0, upper=1> exact_beyond;          // run the layers if a theta leaves its table
  array[G] matrix[3, 4 + J] guess;             // see graph_effects_jacobian()

  #include blocks/prior_data.stan
  vector<lower=0>[3] prior_tau;                // its means
  int<lower=0, upper=1> pointwise;             // write a value for each labelled pair
}
transformed data {
  #include blocks/by_graph.stan
  // Each graph's part of the data, padded to the length of the longest.
  array[G] vector[choose(max(nodes), 2)] own_distance;
  array[G, max(count)] int own_place = rep_array(1, G, max(count));
  array[G] matrix[max(count), K] table;
  for (g in 1:G) {
    own_distance[g, :choose(nodes[g], 2)] = distance[first_pair[g]:last_pair[g]];
    own_place[g, :count[g]] = place[first[g]:last[g]];
    table[g] = dpg_table(knots[g], own_distance[g], {nodes[g]}, depth, accelerated, own_place[g]);
  }
}
parameters {
  #include blocks/population.stan
  array[G] vector[3] z;
}
transformed parameters {
  matrix[3, 3] spread = diag_pre_multiply(tau, L_omega);
  array[G] vector[3] effect = graph_effects_jacobian(z, log([theta, delta, b]'), spread, beta, guess);
  vector[G] theta_graph = exp(to_vector(effect[:, 1]));
  vector[G] delta_graph = exp(to_vector(effect[:, 2]));
  vector[G] b_graph = exp(to_vector(effect[:, 3]));

  real log_lik;                                // of all the labels together
  vector[pointwise * L] pair_log_odds;
  {
    vector[L] eta;
    for (g in 1:G) {
      if (count[g] > 0) {
        vector[count[g]] weight = dpg_weights(theta_graph[g], table[g], knots[g], exact_beyond,
            own_distance[g], {nodes[g]}, depth, accelerated, own_place[g])[:count[g]];
        // The likelihood. Sampling, predictions and LOO all follow a change to this one line.
        eta[first[g]:last[g]] = log_odds(weight, x[first[g]:last[g]], delta_graph[g], b_graph[g], beta);
      }
    }
    log_lik = bernoulli_logit_lpmf(label | eta);
    pair_log_odds = head(eta, pointwise * L);
  }
}
model {
  #include blocks/population_priors.stan
  effect ~ multi_normal_cholesky(log([theta, delta, b]'), spread);
  target += log_lik;
}
generated quantities {
  #include blocks/pointwise.stan
}
