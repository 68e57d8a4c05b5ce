// The posterior of varying.stan without covariates, with each graph's own parameters summed out.
//
// A graph's likelihood is evaluated once, at fixed points (log theta, log delta, log b) that cover
// its posterior. The population only reweights those, so the sampler sees nine smooth dimensions.
functions {
  #include functions/dpg.stan
  #include functions/priors.stan
  #include functions/log_odds.stan

  /**
   * The terms of a quadratic in u. A normal's log density is linear in them.
   */
  row_vector monomials(vector u) {
    return [u[1], u[2], u[3], u[1]^2, u[2]^2, u[3]^2, u[1] * u[2], u[1] * u[3], u[2] * u[3]];
  }
}
data {
  #include blocks/labelled_graphs.stan
  int<lower=1> K, S;                           // a graph has K thetas, with S / K points in turn
  vector[3] origin;                            // of the points' coordinates
  array[G, S] vector[3] point;
  array[G] vector[S] log_volume;               // the space that each point stands for

  #include blocks/prior_data.stan
  vector<lower=0>[3] prior_tau;
  real<lower=0> least_tau;
}
transformed data {
  #include blocks/by_graph.stan
  array[G] vector[S] point_log_lik = rep_array(zeros_vector(S), G), log_mass;
  array[G] matrix[S, 9] terms;
  vector[S] even;                              // 1 at every other theta
  for (g in 1:G) {
    vector[count[g]] weight;
    for (s in 1:S) {
      vector[3] own = exp(origin + point[g, s]);
      terms[g, s] = monomials(point[g, s]);
      even[s] = ((s - 1) %/% (S %/% K)) % 2;
      if (count[g] > 0) {
        if ((s - 1) % (S %/% K) == 0) {
          weight = dpg(own[1], distance[first_pair[g]:last_pair[g]], {nodes[g]}, depth,
                       accelerated)[place[first[g]:last[g]]];
        }
        point_log_lik[g, s] = bernoulli_logit_lpmf(label[first[g]:last[g]] |
            log_odds(weight, x[first[g]:last[g]], own[2], own[3], zeros_vector(J)));
      }
    }
    log_mass[g] = point_log_lik[g] + log_volume[g];
  }
}
parameters {
  #include blocks/population.stan
}
transformed parameters {
  #include blocks/population_spread.stan
  vector[3] centre = log([theta, delta, b]') - origin;
  matrix[3, 3] precision = chol2inv(spread);
  vector[9] natural = append_row(precision * centre, append_row(
      -0.5 * diagonal(precision), -[precision[1, 2], precision[1, 3], precision[2, 3]]'));
}
model {
  #include blocks/population_priors.stan
  target += G * multi_normal_cholesky_lpdf(zeros_vector(3) | centre, spread);
  for (g in 1:G) {
    target += log_sum_exp(terms[g] * natural + log_mass[g]);
  }
}
generated quantities {
  vector[G] theta_graph, delta_graph, b_graph;
  real log_lik = 0;
  real sum_error = 0;                          // in nats: half of what two halves of the points differ by
  for (g in 1:G) {
    vector[S] share = softmax(terms[g] * natural + log_mass[g]);
    int s = categorical_rng(share);
    theta_graph[g] = exp(origin[1] + point[g, s, 1]);
    delta_graph[g] = exp(origin[2] + point[g, s, 2]);
    b_graph[g] = exp(origin[3] + point[g, s, 3]);
    log_lik += point_log_lik[g, s];
    sum_error += 2 * dot_product(even, share) - 1;
  }
}
