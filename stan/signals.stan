// The model of the signals: a Gaussian copula graphical model with a spike-and-slab prior.
//
//   x ~ normal(B z, Sigma + Lambda Lambda' + Psi)    a row of normal scores, and its regressors z
//   Sigma^-1 = D (I - rho) D                         rho holds the partial correlations
//   rho[i, j] ~ (1 - pi[i, j]) spike + pi[i, j] slab
//   pi[i, j] = edge_share                            or, given distances from another source,
//   pi[i, j] = ceiling * inv_logit(delta * weight[i, j] - b)     with the network's weights at theta
//
// Lambda holds the loadings of any common factors, and Psi the known noise of coarse answers. B has
// a flat prior, so it is integrated out: the data are the correlations of the residuals.
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/priors.stan
  #include functions/spike_and_slab.stan
  #include functions/signals.stan
}
data {
  int<lower=1> G;                              // graphs
  array[G] int<lower=2> nodes;
  int<lower=0> K;                              // common factors
  vector<lower=0>[G] rows_each;                // the effective number of rows

  // For each node, graph after graph.
  vector<lower=0, upper=1>[sum(nodes)] noise;  // the diagonal of Psi
  vector[sum(nodes)] lost_mean;                // if rows sum to a constant, what hides their means

  // For each pair, graph after graph, in the order of pairs.csv.
  int<lower=1> P;
  vector[P] correlation;
  vector<lower=0>[P] extra_variance;           // from having fewer rows than the graph's best pair

  vector[2] prior_share;                       // the location and scale of logit(edge_share)

  // The network. Without it its parameters only follow their priors, and with it edge_share does.
  int<lower=0, upper=1> has_network;
  vector[has_network * P] distance;
  int<lower=0> J;                              // covariates
  matrix[has_network * P, J] x;
  int<lower=0> depth;
  int<lower=0, upper=1> accelerated;
  int<lower=0> knot_count;
  positive_ordered[knot_count] knots;          // values of theta at which the layers are tabulated
  #include blocks/prior_data.stan

  // How far each rho is sampled in units of the spike. It affects the speed, not the posterior.
  vector<lower=0, upper=1>[P] noncentring;
}
transformed data {
  array[G + 1] int node_end = cumulative_sum(append_array({0}, nodes));
  array[G + 1] int pair_end = pair_ends(nodes);
  array[P] int every_pair = linspaced_int_array(P, 1, P);
  matrix[P, knot_count] table = dpg_table(knots, distance, nodes, depth, accelerated, every_pair);
}
parameters {
  real<lower=0, upper=1> edge_share;           // the prior probability of an edge
  #include blocks/spike_and_slab_parameters.stan
  vector<multiplier=pow(spike * size, noncentring)>[P] rho;   // with any extra variance
  vector<lower=0>[sum(nodes)] D;               // one over each node's residual standard deviation
  matrix[sum(nodes), K] Lambda;
  real<lower=0> theta, delta, b;
  vector[J] beta;
  real<lower=0, upper=1> ceiling;              // distances alone make no edge certain
}
transformed parameters {
  real log_prior_rho;
  vector[P] log_odds;                          // of an edge. Predictions follow a change to these
  {
    vector[P] logit_pi = rep_vector(logit(edge_share), P);
    if (has_network) {
      vector[P] weight = dpg_weights(theta, table, knots, 1,
                                     distance, nodes, depth, accelerated, every_pair);
      vector[P] eta = delta * weight - b + (J > 0 ? x * beta : zeros_vector(P));
      logit_pi = logit(ceiling * inv_logit(eta));
    }
    vector[P] if_none = log1m_inv_logit(logit_pi)
                        + spike_log_densities(rho, extra_variance, size, spike);
    vector[P] if_edge = log_inv_logit(logit_pi)
                        + slab_log_densities(rho, extra_variance, size, size_spread, positive);
    log_odds = if_edge - if_none;
    log_prior_rho = sum(if_edge + log1p_exp(-log_odds));
  }
  real log_lik = 0;
  for (g in 1:G) {
    array[nodes[g]] int own = linspaced_int_array(nodes[g], node_end[g] + 1, node_end[g + 1]);
    int first = pair_end[g] + 1;
    int last = pair_end[g + 1];
    log_lik += correlations_lpdf(symmetric(correlation[first:last], nodes[g]) | rows_each[g],
        covariance(rho[first:last], D[own], Lambda[own], noise[own]), lost_mean[own]);
  }
}
model {
  #include blocks/edge_share_prior.stan
  #include blocks/spike_and_slab_priors.stan
  #include blocks/priors.stan
  ceiling ~ beta(6, 2);
  D ~ lognormal(0.5, 1);
  to_vector(Lambda) ~ std_normal();
  target += log_prior_rho;
  target += log_lik;
}
generated quantities {
  // Strengths come from the first, and predictive checks from the second.
  vector[P] partial = without_error_rng(rho, extra_variance, log_odds, size, size_spread, spike);
  vector[P] correlation_rep;
  for (g in 1:G) {
    array[nodes[g]] int own = linspaced_int_array(nodes[g], node_end[g] + 1, node_end[g + 1]);
    int first = pair_end[g] + 1;
    int last = pair_end[g + 1];
    correlation_rep[first:last] = correlations_rng(rows_each[g],
        covariance(rho[first:last], D[own], Lambda[own], noise[own]), lost_mean[own]);
  }
}
