// Bayesian graph structure learning with an unrolled network (Wasserman and Mateos, 2024).
//
//   label ~ bernoulli_logit(delta * dpg(theta, distance) - b + x * beta)
//   theta, delta, b ~ lognormal(prior_mu, prior_sigma)
//   beta ~ sinh_normal(beta_scale, beta_sigma)
//
// With knots, the layers are tabulated over theta. Without, every gradient goes through them.
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/charts.stan

  /**
   * The density of scale * sinh(u), where u ~ normal(0, sigma): a peak at zero, and long tails.
   */
  real sinh_normal_lpdf(vector beta, real scale, real sigma) {
    return normal_lpdf(asinh(beta / scale) | 0, sigma) - sum(log(hypot(scale, beta)));
  }
}
data {
  int<lower=1> G;                              // graphs
  array[G] int<lower=2> nodes;
  int<lower=1> P;                              // pairs, graph after graph
  vector[P] distance;
  int<lower=1, upper=P> L;                     // pairs with a known label
  array[L] int<lower=1, upper=P> labelled;     // which those are
  array[L] int<lower=0, upper=1> label;
  int<lower=0> J;                              // covariates; none in the paper's model
  array[J] vector[L] covariate;

  int<lower=1> depth;
  int<lower=0, upper=1> accelerated;

  vector[3] prior_mu;                          // of log theta, log delta and log b
  vector<lower=0>[3] prior_sigma;
  real<lower=0> beta_scale;
  real<lower=0> beta_sigma;

  int<lower=0> K;                              // 0 asks for the exact evaluation
  positive_ordered[K] knots;                   // values of theta
  int<lower=0> B;                              // bins of labelled pairs; 0 keeps each pair
  array[B] int<lower=1> bin_size;

  int<lower=1> M;                              // see functions/charts.stan
  array[M] vector[3 + J] chart_centre;
  array[M] cholesky_factor_cov[3 + J] chart_scale;
  vector<lower=0>[M] chart_mass;
  vector<lower=0>[1 + J] unit;
  int<lower=2> H;
  positive_ordered[H] spine_theta;
  matrix[3 + 2 * J, H] spine;
}
transformed data {
  // Between two knots the logit is linear in 2 + J features: the weights at both knots, and x.
  matrix[L, J] x;
  matrix[L, B == 0 ? K : 0] weight_table;                    // without bins, every weight
  array[B > 0 ? K : 0] matrix[B, (2 + J) * (3 + J)] moments; // with bins, moments and totals
  array[K] row_vector[2 + J] edge_total;
  int edges = sum(label);

  for (j in 1:J) {
    x[:, j] = covariate[j];
  }
  if (K > 0) {
    matrix[L, 2 + J] features = append_col(rep_matrix(0, L, 2), x);
    for (k in 1:K) {
      features[:, 1] = features[:, 2];
      features[:, 2] = dpg(knots[k], distance, nodes, depth, accelerated)[labelled];
      if (B == 0) {
        weight_table[:, k] = features[:, 2];
      } else if (k > 1) {
        moments[k - 1] = bin_moments(features, bin_size);
        edge_total[k - 1] = to_row_vector(label) * features;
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
    real theta = point[1];                     // sparsity: the larger, the fewer edges
    real delta = point[2];                     // how much logit a unit of weight is worth
    real b = point[3];                         // minus the logit of a pruned pair
    vector[J] beta = segment(point, 4, J);
    real log_jacobian = point[4 + J];
    real log_prior = lognormal_lpdf(head(point, 3) | prior_mu, prior_sigma)
                     + sinh_normal_lpdf(beta | beta_scale, beta_sigma);

    if (K == 0) {
      vector[L] weight = dpg(theta, distance, nodes, depth, accelerated)[labelled];
      chart_log_lik[m] = bernoulli_logit_lpmf(label | delta * weight - b + x * beta);
    } else {
      int k = find_interval(theta, knots);
      vector[2 + J] slope = append_row(delta * knot_shares(theta, knots, k), beta);
      if (B == 0) {
        chart_log_lik[m] = bernoulli_logit_glm_lpmf(
            label | append_col(weight_table[:, k:(k + 1)], x), -b, slope);
      } else {
        chart_log_lik[m] = edge_total[k] * slope - edges * b
                           - binned_log_normaliser(moments[k], to_vector(bin_size), slope, b);
      }
      log_prior += beyond_knots(log(theta), knots);
    }
    chart_log_density[m] = log_prior + chart_log_lik[m] + log_jacobian
                           + chart_log_weight(u, m, chart_centre, chart_scale, chart_mass);
  }
}
model {
  target += log_sum_exp(chart_log_density);
}
generated quantities {
  real theta;
  real delta;
  real b;
  vector[J] beta;
  real log_lik;                                // of all the labels together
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
