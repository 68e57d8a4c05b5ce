// Edges from a list of some of them, or from a simulator's labels. A pair's log odds of being an
// edge are linear in those that its signals give, the network's weight and any covariates.
functions {
  /**
   * Lets log odds beyond a knee grow only as their logarithm. Some pairs that look just like edges
   * are none, and without room for those they would all count as edges that a list has missed.
   */
  vector damped(vector log_odds, real knee) {
    vector[rows(log_odds)] above = log1p_exp(log_odds);
    return log_odds - above + knee * asinh(above / knee);
  }
}
data {
  int<lower=1> P;                              // pairs
  vector<lower=0>[P] count;                    // how many like it each one stands for
  int<lower=0, upper=1> has_signals;
  vector[P] evidence;                          // the log odds that the signals alone give, or 0
  int<lower=1> J;                              // covariates; the first is the network's weight
  matrix[P, J] x;

  int<lower=0, upper=1> positives_only;        // then a label of 0 only means "not listed"
  vector<lower=0, upper=1>[P] known;           // 1 if it has a label
  vector<lower=0, upper=1>[P] label;           // 1 if it is given as an edge, and otherwise 0

  int<lower=0, upper=1> has_belief;
  vector[2] belief;                            // the location and scale of logit(edge_share)
  int<lower=0, upper=1> prior_only;
  int<lower=0, upper=1> pointwise;             // write a value for each pair
}
transformed data {
  int written = pointwise * P;
  vector[P] damped_evidence = damped(evidence, 4);
}
parameters {
  real intercept;
  real beta_evidence;
  vector[J] beta;
  real<lower=0, upper=1> listed;               // the share of edges that are on the list
}
transformed parameters {
  real log_lik, edge_share;
  vector[written] written_eta, written_terms;
  {
    vector[P] eta = damped(intercept + beta_evidence * damped_evidence + x * beta, 1.7);
    vector[P] probability = inv_logit(eta);
    vector[P] if_given = probability * (positives_only ? listed : 1);
    vector[P] terms = known .* log(label .* if_given + (1 - label) .* (1 - if_given));
    log_lik = dot_product(count, terms);
    edge_share = dot_product(count, probability) / sum(count);
    written_eta = head(eta, written);
    written_terms = head(terms, written);
  }
}
model {
  intercept ~ normal(0, has_signals ? 1.5 : 5);
  beta_evidence ~ normal(1, 0.3);
  beta ~ student_t(2, 0, 0.5);
  listed ~ beta(1, 1);

  // The belief has heavy tails, so that clear data can overrule it.
  target += has_belief * student_t_lpdf(logit(edge_share) | 4, belief[1], belief[2]);
  target += (1 - prior_only) * log_lik;
}
generated quantities {
  // Predictions and LOO come from these.
  vector[written] log_odds = written_eta;      // of an edge, before any list is read
  vector[written] log_lik_pair = written_terms;
}
