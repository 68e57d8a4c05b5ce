// Edges without a full set of labels. Each pair's label is summed out of whatever is seen of it:
// its z score, its place on a list of known edges, or the label itself.
functions {
  #include functions/mixture.stan
}
data {
  int<lower=1> P;                              // pairs
  vector<lower=0>[P] count;                    // how many like it each one stands for
  vector<lower=0>[P] nodes;                    // in its graph

  int<lower=0, upper=1> has_signals;
  vector[P] z;                                 // of its partial correlation, given its neighbours
  vector<lower=0>[P] observations;             // the effective number behind z
  vector[P] factor_z;                          // what a common factor alone would give it
  matrix[P, 2] context;                        // from other pairs: common neighbours, and degrees

  int<lower=0, upper=1> has_labels;
  int<lower=0, upper=1> positives_only;        // then a label of 0 only means "not listed"
  vector<lower=0, upper=1>[P] known;           // 1 if it has a label
  vector<lower=0, upper=1>[P] label;           // 1 if it is given as an edge, and otherwise 0
  int<lower=0> J;                              // covariates; the first is the network's weight
  matrix[P, J] x;

  vector[2] prior_density;
  int<lower=0, upper=1> has_belief;
  vector[2] belief;                            // about the log odds of edge_share

  int<lower=0, upper=1> prior_only;
  int<lower=0, upper=1> pointwise;             // write a value for each pair
}
transformed data {
  int written = pointwise * P;
}
parameters {
  // Of the signals. Without any, these only follow their priors.
  real<lower=0, upper=0.5> density;            // of the edges that show in the signals
  vector[2] gamma;                             // the effect of a pair's context on that
  real centre;                                 // of the null: the z scores of non-edges
  real<lower=0.9, upper=1.3> spread;           // left free, it would collapse or take in edges
  real<lower=0, upper=1> factor;               // the share of factor_z that the null takes
  real<lower=0> size;                          // of the slab: an edge's partial correlation
  real<lower=0> size_spread;                   // relative to size
  real<lower=0, upper=1> positive;             // the share of edges with a positive sign
  real<lower=0> silent;                        // the scale of the edges that do not show

  // Of the labels, likewise.
  real intercept;
  real beta_evidence;                          // the weight of the signals' log odds
  vector[J] beta;
  real<lower=0, upper=1> listed;               // the share of edges that are on the list
}
transformed parameters {
  real log_lik, edge_share;
  vector[written] pair_log_odds, pair_log_ratio, pair_log_lik;
  {
    // The signals: z comes from the slab if the pair is an edge that shows, and else from the null.
    vector[P] visible = visible_probabilities(density, context * gamma);
    vector[P] from_factor = rep_vector(factor, P) .* factor_z;
    vector[P] typical_z = rep_vector(size, P) .* sqrt(observations);
    vector[P] excess = z - from_factor - centre;
    vector[P] log_null = null_log_densities(excess, spread);
    vector[P] location = slab_location(typical_z, spread);
    vector[P] slab = slab_densities(excess, location, size_spread * typical_z, spread, positive);
    vector[P] null = exp(log_null);
    vector[P] terms = log_summed_out(visible, slab, null);
    log_lik = has_signals * dot_product(count, terms);

    // Bayes's rule gives the log odds of an edge, whether it shows or is silent.
    vector[P] silent_odds = silent * hiding_room(visible, location / spread, nodes, from_factor);
    vector[P] visible_odds = visible ./ (1 - visible) .* (1 + silent_odds);
    vector[P] eta = log(visible_odds .* slab + silent_odds .* null) - log_null;
    pair_log_ratio = head(eta, written) - log(head(visible_odds + silent_odds, written));

    // The labels, given the signals. The network's weight comes from the same signals, so it may
    // predict a label but not z: that would count them twice.
    if (has_labels) {
      eta = damped(has_signals * beta_evidence * damped(eta, 4) + x * beta + intercept, 1.7);
      vector[P] given = rep_vector(1 - positives_only * (1 - listed), P);
      vector[P] if_edge = label .* given + (1 - label) .* (1 - known .* given);
      terms = log_summed_out(inv_logit(eta), if_edge, 1 - label);
      log_lik += dot_product(count, terms);
    }
    edge_share = dot_product(count, inv_logit(eta)) / sum(count);
    pair_log_odds = head(eta, written);
    pair_log_lik = head(terms, written);
  }
}
model {
  density ~ beta(prior_density[1], prior_density[2]);
  gamma ~ normal(0, 0.5);
  centre ~ normal(0, 0.3);
  spread ~ normal(1, 0.15);
  factor ~ beta(2, 1);
  size ~ lognormal(-1.5, 0.5);
  size_spread ~ lognormal(-0.9, 0.4);
  positive ~ beta(1, 1);
  silent ~ lognormal(-1.9, has_labels ? 0.1 : 1);    // with labels, the intercept does its job

  intercept ~ normal(0, has_signals ? 1.5 : 5);
  beta_evidence ~ normal(1, 0.3);
  beta ~ student_t(2, 0, 0.5);
  listed ~ beta(1, 1);

  // The belief has heavy tails, so that clear data can overrule it.
  target += has_belief * student_t_lpdf(logit(edge_share) | 4, belief[1], belief[2]);
  target += (1 - prior_only) * log_lik;
}
generated quantities {
  // Predictions and LOO come from here.
  vector[written] log_odds = pair_log_odds;            // of an edge, before any list is read
  vector[written] log_bayes_factor = pair_log_ratio;   // of the signals alone
  vector[written] log_lik_pair = pair_log_lik;         // of its label, if there are any; else of z
}
