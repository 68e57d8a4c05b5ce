// The posterior of gslbnn.stan, arranged for the sampler where that program would struggle: charts
// cross between rival modes, a spine straightens a bent ridge, and bins make
// very many labels cheap.
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/priors.stan
  #include functions/log_odds.stan
  #include functions/bins.stan
  #include functions/charts.stan
}
data {
  // As in gslbnn.stan, with the labelled pairs bin after bin.
  int G, P, L, J, K, depth, accelerated;
  array[G] int nodes;
  vector[P] distance;
  array[L] int labelled, label;
  matrix[L, J] x;
  vector[K] knots;
  vector[2] prior_theta, prior_beta;
  vector[3] prior_delta, prior_b;

  int<lower=0> B;                              // bins; 0 keeps each pair apart
  array[B] int<lower=1> bin_size;
  int<lower=1> M;                              // charts
  array[M] vector[3 + J] chart_centre;
  array[M] cholesky_factor_cov[3 + J] chart_scale;
  vector<lower=0>[M] chart_mass;
  vector<lower=0>[1 + J] unit;
  int<lower=2> H;
  positive_ordered[H] spine_theta;
  matrix[3 + 2 * J, H] spine;
}
transformed data {
  matrix[L, B == 0 ? K : 0] table;
  // Between each two knots: the bins' means, a last row for the edges' mean, and the covariances.
  int spans = B == 0 ? 0 : K - 1;
  array[2, choose(3 + J, 2)] int upper_at = upper_triangle(2 + J);
  array[spans] matrix[B + 1, 2] mean_weights;
  matrix[B + 1, J] mean_x;
  array[spans] matrix[B, choose(3 + J, 2)] covariances;
  vector[B] bin_count = to_vector(bin_size);
  int edges = sum(label);
  if (B == 0) {
    table = dpg_table(knots, distance, nodes, depth, accelerated, labelled);
  } else {
    // Two knots at a time, since the whole table may not fit in memory.
    matrix[L, 2 + J] features = append_col(rep_matrix(0, L, 2), x);
    for (k in 1:K) {
      features[:, 1] = features[:, 2];
      features[:, 2] = dpg(knots[k], distance, nodes, depth, accelerated)[labelled];
      if (k > 1) {
        matrix[B + 1, 2 + J] means = append_row(bin_means(features, bin_size),
                                                to_row_vector(label) * features / edges);
        mean_weights[k - 1] = means[:, :2];
        mean_x = means[:, 3:(2 + J)];
        covariances[k - 1] = bin_covariances(features, means, bin_size, upper_at);
      }
    }
  }
}
parameters {
  vector[3 + J] z;
}
transformed parameters {
  vector[M] chart_log_lik;
  vector[M] chart_log_density;
  for (m in 1:M) {
    vector[3 + J] u = chart_centre[m] + chart_scale[m] * z;
    vector[4 + J] point = constrain(u, unit, spine_theta, spine);
    real theta = point[1], delta = point[2], b = point[3], log_jacobian = point[4 + J];
    vector[J] beta = segment(point, 4, J);
    if (B == 0) {
      vector[L] weight = dpg_weights(theta, table, knots, 0,
                                     distance, nodes, depth, accelerated, labelled);
      chart_log_lik[m] = bernoulli_logit_lpmf(label | log_odds(weight, x, delta, b, beta));
    } else {
      int k = find_interval(theta, knots);
      vector[2] shares = knot_shares(theta, knots[k:(k + 1)]);
      vector[B + 1] centre = log_odds(mean_weights[k] * shares, mean_x, delta, b, beta);
      chart_log_lik[m] = edges * centre[B + 1] - binned_log_normaliser(
          centre[:B], append_row(delta * shares, beta), covariances[k], bin_count, upper_at);
    }
    chart_log_density[m] = chart_log_lik[m] + log_jacobian
        + lognormal_lpdf(theta | prior_theta[1], prior_theta[2])
        + generalized_gamma_lpdf(delta | prior_delta[1], prior_delta[2], prior_delta[3])
        + generalized_gamma_lpdf(b | prior_b[1], prior_b[2], prior_b[3])
        + sinh_normal_lpdf(beta | prior_beta[1], prior_beta[2])
        + chart_log_weight(u, m, chart_centre, chart_scale, chart_mass);
  }
}
model {
  target += log_sum_exp(chart_log_density);
}
generated quantities {
  real theta, delta, b, log_lik;
  vector[J] beta;
  {
    int m = M == 1 ? 1 : categorical_rng(softmax(chart_log_density));
    vector[4 + J] point = constrain(chart_centre[m] + chart_scale[m] * z, unit, spine_theta, spine);
    theta = point[1];
    delta = point[2];
    b = point[3];
    beta = segment(point, 4, J);
    log_lik = chart_log_lik[m];
  }
}
