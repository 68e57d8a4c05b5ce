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

  /**
   * For each quadratic, its integral under the population, and the posterior of the population's
   * two standard normals for (log delta, log b).
   *
   * @return The log integral; the Cholesky factor of the precision (3); that times the mean (2);
   *   and the population's mean of (log delta, log b) at this theta, less the quadratic's centre
   */
  array[] vector integrals(vector centre, matrix spread, vector beta_shift, data matrix at,
                           data vector width, data vector height, data matrix slope,
                           data array[] matrix curvature) {
    int N = rows(at), J = rows(beta_shift);
    vector[N] uu = curvature[1, :, 1], uv = curvature[1, :, 2], vv = curvature[2, :, 2];
    vector[N] level = height, pull_u = slope[:, 1], pull_v = slope[:, 2];
    if (J > 0) {
      pull_u -= curvature[1, :, 3:] * beta_shift;
      pull_v -= curvature[2, :, 3:] * beta_shift;
      for (j in 1:J) {
        level += beta_shift[j] * (slope[:, 2 + j] - curvature[2 + j, :, 3:] * (beta_shift / 2));
      }
    }
    // A theta stands for its whole cell, so no population is too narrow for the grid.
    vector[N] sd_theta = sqrt(square(spread[1, 1]) + square(width) / 3);
    vector[N] z = (at[:, 1] - centre[1]) ./ sd_theta;
    vector[N] u = centre[2] + spread[2, 1] * z - at[:, 2], v = centre[3] + spread[3, 1] * z - at[:, 3];
    vector[N] gradient_u = pull_u - uu .* u - uv .* v, gradient_v = pull_v - uv .* u - vv .* v;
    real a = spread[2, 2], c = spread[3, 2], d = spread[3, 3];
    vector[N] root_11 = sqrt(1 + square(a) * uu + 2 * a * c * uv + square(c) * vv);
    vector[N] root_21 = (a * d * uv + c * d * vv) ./ root_11;
    vector[N] root_22 = sqrt(1 + square(d) * vv - square(root_21));
    vector[N] first = (a * gradient_u + c * gradient_v) ./ root_11;
    vector[N] second = (d * gradient_v - root_21 .* first) ./ root_22;
    level += 0.5 * (u .* (pull_u + gradient_u) + v .* (pull_v + gradient_v)
                    + square(first) + square(second) - square(z));
    return {level + log(width ./ (sd_theta .* root_11 .* root_22)),
            root_11, root_21, root_22, first, second, u, v};
  }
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
  vector[G * K] log_integral = integrals(log([theta, delta, b]'), diag_pre_multiply(tau, L_omega),
      beta - at_beta, at, width, height, slope, curvature)[1];
  #include blocks/population_priors.stan
  for (g in 1:G) {
    target += log_sum_exp(segment(log_integral, (g - 1) * K + 1, K));
  }
}
generated quantities {
  vector[G] theta_graph, delta_graph, b_graph;
  real log_lik = 0, log_weight = 0;
  {
    matrix[3, 3] spread = diag_pre_multiply(tau, L_omega);
    array[8] vector[G * K] part = integrals(log([theta, delta, b]'), spread, beta - at_beta, at,
                                            width, height, slope, curvature);
    for (g in 1:G) {
      vector[K] share = softmax(segment(part[1], (g - 1) * K + 1, K));
      array[tries] vector[3] own;
      vector[tries] exact = zeros_vector(tries), log_ratio;
      for (t in 1:tries) {
        int k = categorical_rng(share), n = (g - 1) * K + k;
        real second = (part[6, n] + std_normal_rng()) / part[4, n];
        real one = (part[5, n] + std_normal_rng() - part[3, n] * second) / part[2, n];
        vector[2 + J] shift = append_row(
            to_vector(part[7:8, n]) + spread[2:3, 2:3] * [one, second]', beta - at_beta);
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
