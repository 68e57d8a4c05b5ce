// Bayesian graph structure learning with an unrolled network (Wasserman and Mateos, 2024).
//
//   label ~ bernoulli_logit(delta * dpg(theta, distance) - b + x * beta)
//   (log theta, log delta, log b, asinh(beta / beta_scale)) ~ normal(prior_mean, prior_sd)
//
// With knots, the layers are tabulated over theta. Without, every gradient goes through them.
functions {
  #include functions/dpg.stan
  #include functions/table.stan
  #include functions/charts.stan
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

  vector[3 + J] prior_mean;
  vector<lower=0>[3 + J] prior_sd;
  real<lower=0> beta_scale;

  int<lower=0> K;                              // 0 asks for the exact evaluation
  positive_ordered[K] knots;                   // values of theta
  real<lower=0> bin_unit;                      // see bin_pairs()
  real<lower=0> bin_growth;
  int<lower=2> max_bins;

  int<lower=1> M;                              // see functions/charts.stan
  array[M] vector[3 + J] chart_centre;
  array[M] cholesky_factor_cov[3 + J] chart_scale;
  vector<lower=0>[M] chart_mass;
}
transformed data {
  matrix[L, J] x;
  int edges = sum(label);
  vector[K] edge_total;                        // the edges' summed weight at each knot
  // Covariates make every pair differ, so all weights are kept. Without them, bins suffice.
  matrix[L, J > 0 ? K : 0] weight_table;
  array[J > 0 ? 0 : K] matrix[max_bins, 6] bins;
  array[K] int n_bins;

  for (j in 1:J) {
    x[:, j] = covariate[j];
  }
  if (K > 0) {
    matrix[L, 2] weight = rep_matrix(0, L, 2);  // at the previous knot and at this one
    for (k in 1:K) {
      weight[:, 2] = dpg(knots[k], distance, nodes, depth, accelerated)[labelled];
      edge_total[k] = dot_product(to_vector(label), weight[:, 2]);
      if (J > 0) {
        weight_table[:, k] = weight[:, 2];
      } else if (k > 1) {
        n_bins[k - 1] = rows(bin_pairs(weight, bin_unit, bin_growth, max_bins));
        bins[k - 1, 1:n_bins[k - 1]] = bin_pairs(weight, bin_unit, bin_growth, max_bins);
      }
      weight[:, 1] = col(weight, 2);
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
    real theta = exp(u[1]);                    // sparsity: the larger, the fewer edges
    real delta = exp(u[2]);                    // how much logit a unit of weight is worth
    real b = exp(u[3]);                        // minus the logit of a pruned pair
    vector[J] beta = beta_scale * sinh(tail(u, J));
    real log_prior = normal_lpdf(u | prior_mean, prior_sd);

    if (K == 0) {
      vector[L] weight = dpg(theta, distance, nodes, depth, accelerated)[labelled];
      chart_log_lik[m] = bernoulli_logit_lpmf(label | delta * weight - b + x * beta);
    } else {
      int k = find_interval(theta, knots);
      vector[2] share = knot_shares(theta, knots, k);
      if (J > 0) {
        chart_log_lik[m] = bernoulli_logit_glm_lpmf(
            label | append_col(weight_table[:, k:(k + 1)], x), -b, append_row(delta * share, beta));
      } else {
        chart_log_lik[m] = delta * dot_product(share, edge_total[k:(k + 1)]) - b * edges
                           - binned_log_normaliser(bins[k, 1:n_bins[k]], share, delta, b);
      }
      log_prior += beyond_knots(u[1], knots);
    }
    chart_log_density[m] = log_prior + chart_log_lik[m]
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
    vector[3 + J] u = chart_centre[m] + chart_scale[m] * z;
    theta = exp(u[1]);
    delta = exp(u[2]);
    b = exp(u[3]);
    beta = beta_scale * sinh(tail(u, J));
    log_lik = chart_log_lik[m];
  }
}
