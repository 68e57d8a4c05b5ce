// Which pairs each term of a regression affects. It is a normal means problem: each pair has an
// estimate and a standard error, and its effect is zero or comes from a slab. The effects are
// summed out. They are in units of the term's typical standard error, and are positive if they
// lead away from zero.
functions {
  #include functions/spike_and_slab.stan
}
data {
  int<lower=1> T;                              // terms
  int<lower=1> P;                              // bins of pairs that are alike, term after term
  array[T] int<lower=1> bins;
  vector<lower=0>[P] count;
  vector<lower=0, upper=1>[P] is_edge;         // of the pooled network
  vector[P] estimate;
  vector<lower=0>[P] error;
}
parameters {
  vector<lower=0, upper=1>[T] edges_affected;  // the share of the pooled network's edges
  vector<lower=0, upper=1>[T] others_affected; // the share of its other pairs
  // An effect under two errors cannot be told from none, and would let every pair be affected.
  vector<lower=log(2)>[T] log_effect_size;
  vector<lower=0, upper=1>[T] strengthened;    // the share of effects that lead away from zero
}
model {
  edges_affected ~ beta(1, 4);
  others_affected ~ beta(1, 15);
  log_effect_size ~ normal(log(2), 1);
  strengthened ~ beta(1, 1);

  int done = 0;
  for (t in 1:T) {
    array[bins[t]] int own = linspaced_int_array(bins[t], done + 1, done + bins[t]);
    vector[bins[t]] share = others_affected[t] * (1 - is_edge[own]) + edges_affected[t] * is_edge[own];
    vector[bins[t]] if_none = log1m(share) + normal_log_densities(estimate[own], square(error[own]));
    vector[bins[t]] if_effect = log(share) + slab_log_densities(
        estimate[own], square(error[own]), exp(log_effect_size[t]), 0.35, strengthened[t]);
    target += dot_product(count[own], if_effect + log1p_exp(if_none - if_effect));
    done += bins[t];
  }
}
