// Predictions and LOO come from here.
vector[pointwise * L] log_lik_pair;
array[pointwise * L] int label_rep;
for (i in 1:(pointwise * L)) {
  log_lik_pair[i] = bernoulli_logit_lpmf(label[i] | pair_log_odds[i]);
  label_rep[i] = bernoulli_logit_rng(pair_log_odds[i]);
}
