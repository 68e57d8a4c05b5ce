// The posterior of gslbnn.stan, arranged for the sampler where that program would be slow or fail.
// A mixture of normals lets chains cross between modes, coordinates that follow the conditional
// modes straighten a bent ridge, and bins make very many labels cheap.
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/priors.stan
  #include functions/log_odds.stan
  #include functions/bins.stan
  #include functions/coordinates.stan
}
data {
  // As in gslbnn.stan. The graphs are given only where there is no table (K = 0), and the labelled
  // pairs only where there are no bins (B = 0).
  int G, P, L, J, K, depth, accelerated;
  array[G] int nodes;
  vector[P] distance;
  array[K == 0 ? L : 0] int labelled;
  array[L] int label;
  matrix[L, J] x;
  vector[K] knots;
  #include blocks/prior_data.stan
  matrix[L, K] table;                          // from layers.stan, as the bins' moments are

  int<lower=0> B;                              // bins
  vector<lower=0>[B] bin_size;
  real<lower=0> edges;
  array[B == 0 ? 0 : K] vector[B + 1] mean_weight;   // of each bin, then of the edges
  array[B == 0 ? 0 : J] vector[B + 1] mean_x;
  array[K] vector[B] weight_variance;
  array[max(0, K - 1)] vector[B] weight_with_next;   // covariances within each bin
  array[K, J] vector[B] weight_with_x;
  array[J, J] vector[B] x_with_x;

  int<lower=1> M;                              // components
  array[M] vector[3 + J] component_centre;
  array[M] cholesky_factor_cov[3 + J] component_scale;
  vector<lower=0>[M] component_mass;
  vector<lower=0>[1 + J] unit;
  int<lower=2> H;
  positive_ordered[H] path_theta;
  matrix[3 + 2 * J, H] path;
}
transformed data {
  int spans = B == 0 ? 0 : K - 1;
  array[2, choose(3 + J, 2)] int upper_at = upper_triangle(2 + J);
  array[spans] matrix[B + 1, 2 + J] means;
  array[spans] matrix[B, choose(3 + J, 2)] covariances;
  for (k in 1:spans) {
    for (i in 1:(2 + J)) {
      means[k, :, i] = i <= 2 ? mean_weight[k + i - 1] : mean_x[i - 2];
    }
    covariances[k] = packed_covariances(weight_variance[k:(k + 1)], weight_with_next[k],
                                        weight_with_x[k:(k + 1)], x_with_x, upper_at);
  }
  // A pair with each feature at 1 in turn, and one with none.
  matrix[3 + J, 2] probe_weights = identity_matrix(3 + J)[:, :2];
  matrix[3 + J, J] probe_x = identity_matrix(3 + J)[:, 3:(2 + J)];
  matrix[2 + J, 2 + J] axes = identity_matrix(2 + J);
  matrix[choose(3 + J, 2), 2 + J] by_row = axes[upper_at[1]], by_column = axes[upper_at[2]];
}
parameters {
  vector[3 + J] z;
}
transformed parameters {
  vector[M] component_log_lik;
  vector[M] component_log_density;
  for (m in 1:M) {
    vector[3 + J] u = component_centre[m] + component_scale[m] * z;
    vector[4 + J] point = constrain(u, unit, path_theta, path);
    real theta = point[1], delta = point[2], b = point[3], log_jacobian = point[4 + J];
    vector[J] beta = segment(point, 4, J);
    if (K == 0) {
      vector[L] weight = dpg(theta, distance, nodes, depth, accelerated)[labelled];
      component_log_lik[m] = bernoulli_logit_lpmf(label | log_odds(weight, x, delta, b, beta));
    } else {
      // Between two knots the log odds are linear in 2 + J features: both knots' weights, and x.
      int k = find_interval(theta, knots);
      vector[3 + J] probed = log_odds(probe_weights * knot_shares(theta, knots[k:(k + 1)]),
                                      probe_x, delta, b, beta);
      real intercept = probed[3 + J];
      if (B == 0) {
        component_log_lik[m] = bernoulli_logit_glm_lpmf(label | append_col(table[:, k:(k + 1)], x),
                                                    intercept, head(probed, 2 + J) - intercept);
      } else {
        // No vector here is indexed by element or assigned to one. That lets stanc differentiate
        // them whole, in half the time: `--debug-mem-patterns` must call them SoA.
        vector[2 + J] slope = rep_vector(-intercept, 2 + J);
        for (i in 1:(2 + J)) {
          real one = probed[i];
          slope += axes[:, i] * one;
        }
        vector[B + 1] centre = means[k] * slope + intercept;
        vector[B] variance = covariances[k] * ((by_row * slope) .* (by_column * slope));
        real binned = edges * sum(centre[(B + 1):])
            - binned_log_normaliser(centre[:B], variance, bin_size);
        component_log_lik[m] = binned;
      }
    }
    component_log_density[m] = component_log_lik[m] + log_jacobian
        + lognormal_lpdf(theta | prior_theta[1], prior_theta[2])
        + generalized_gamma_lpdf(delta | prior_delta[1], prior_delta[2], prior_delta[3])
        + generalized_gamma_lpdf(b | prior_b[1], prior_b[2], prior_b[3])
        + sinh_normal_lpdf(beta | prior_beta[1], prior_beta[2])
        + component_log_weight(u, m, component_centre, component_scale, component_mass);
  }
}
model {
  target += log_sum_exp(component_log_density);
}
generated quantities {
  real theta, delta, b, log_lik;
  vector[J] beta;
  {
    int m = M == 1 ? 1 : categorical_rng(softmax(component_log_density));
    vector[4 + J] point = constrain(component_centre[m] + component_scale[m] * z, unit, path_theta, path);
    theta = point[1];
    delta = point[2];
    b = point[3];
    beta = segment(point, 4, J);
    log_lik = component_log_lik[m];
  }
}
