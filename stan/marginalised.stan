// The posterior of varying.stan, with each graph's own parameters summed out.
//
// Each graph has K thetas. At each, a quadratic stands in for its log likelihood in
// (log delta, log b, beta), so the sum has a closed form and the sampler sees nine smooth
// dimensions, and beta. The generated quantities then draw each graph's parameters, and weigh the
// draw by the exact likelihood over the quadratic. The caller must use that weight.
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/priors.stan
  #include functions/log_odds.stan
}
data {
  #include blocks/labelled_graphs.stan
  int<lower=1> K;
  matrix[G * K, 3] at;                         // each quadratic's log theta, log delta and log b
  vector[J] at_beta;
  vector[G * K] width;                         // of its cell of log theta
  vector[G * K] height;
  matrix[G * K, 2 + J] slope;
  array[2 + J] matrix[G * K, 2 + J] curvature;
  int<lower=1> tries;                          // for each graph, in each draw

  #include blocks/prior_data.stan
  vector<lower=0>[3] prior_tau;
}
transformed data {
  #include blocks/by_graph.stan
  int N = G * K;
  vector[N] uu = curvature[1, :, 1], uv = curvature[1, :, 2], vv = curvature[2, :, 2];
  vector[N] blur = square(width) / 3;
  matrix[L, K] table;
  for (g in 1:G) {
    if (count[g] > 0) {
      table[first[g]:last[g]] = dpg_table(
          exp(segment(at[:, 1], (g - 1) * K + 1, K)), distance[first_pair[g]:last_pair[g]],
          {nodes[g]}, depth, accelerated, place[first[g]:last[g]]);
    }
  }
}
parameters {
  #include blocks/population.stan
}
model {
  #include blocks/integrals.stan
  #include blocks/population_priors.stan
  for (g in 1:G) {
    real summed = log_sum_exp(log_integral[((g - 1) * K + 1):(g * K)]);
    target += summed;
  }
}
generated quantities {
  vector[G] theta_graph, delta_graph, b_graph;
  real log_lik = 0, log_weight = 0;
  {
    #include blocks/integrals.stan
    for (g in 1:G) {
      vector[K] share = softmax(segment(log_integral, (g - 1) * K + 1, K));
      array[tries] vector[3] own;
      vector[tries] exact = zeros_vector(tries), log_ratio;
      for (t in 1:tries) {
        int k = categorical_rng(share), n = (g - 1) * K + k;
        real two = (pull_2[n] + std_normal_rng()) / root_22[n];
        real one = (pull_1[n] + std_normal_rng() - root_21[n] * two) / root_11[n];
        vector[2 + J] shift = append_row(
            [u[n] + s22 * one, v[n] + s32 * one + s33 * two]', beta - at_beta);
        own[t] = exp(at[n]' + [0, shift[1], shift[2]]');
        if (count[g] > 0) {
          exact[t] = bernoulli_logit_lpmf(label[first[g]:last[g]] | log_odds(
              table[first[g]:last[g], k], x[first[g]:last[g]], own[t, 2], own[t, 3], beta));
        }
        log_ratio[t] = exact[t] - height[n] - slope[n] * shift
            + 0.5 * quad_form(to_matrix(curvature[:, n]), shift);
      }
      int chosen = categorical_rng(softmax(log_ratio));
      theta_graph[g] = own[chosen, 1];
      delta_graph[g] = own[chosen, 2];
      b_graph[g] = own[chosen, 3];
      log_lik += exact[chosen];
      log_weight += log_sum_exp(log_ratio) - log(tries);
    }
  }
}
