// Graphs on the same nodes. A pair is an edge in a subject with a probability of its own, its
// prevalence. Prevalences follow a beta distribution. With two groups, a pair has one prevalence
// for both, or, with probability share_differing, one for each.
//
// Edges and prevalences are summed out, the latter over a grid, so only these few are sampled.
functions {
  /**
   * The beta distribution's mass at each point of a grid of log odds. The ends take its tails.
   */
  vector beta_masses(vector grid, vector width, real edges, real others) {
    int Q = rows(grid);
    vector[Q] density = exp(edges * log_inv_logit(grid) + others * log_inv_logit(-grid));
    vector[Q] mass = density .* width;
    mass[1] += density[1] / edges;
    mass[Q] += density[Q] / others;
    return mass / sum(mass);
  }
}
data {
  int<lower=2> Q;
  vector[Q] grid;                              // log odds of prevalence
  vector[Q] width;
  int<lower=1> P;                              // pairs
  matrix<lower=0>[P, Q] together;              // the likelihood of a pair's subjects at each point
  int<lower=0, upper=1> contrast;
  array[2 * contrast] matrix<lower=0>[P, Q] apart;   // the same for each group
}
parameters {
  real<lower=0, upper=1> mean_prevalence;
  real<lower=0> concentration;                 // small if pairs are in nearly all subjects or none
  array[contrast] real<lower=0, upper=1> share_differing;
}
model {
  vector[Q] mass = beta_masses(grid, width, concentration * mean_prevalence,
                               concentration * (1 - mean_prevalence));
  mean_prevalence ~ beta(1, 2);
  concentration ~ lognormal(0, 1.5);
  share_differing ~ beta(1, 30);

  if (contrast) {
    target += sum(log((1 - share_differing[1]) * (together * mass)
                      + share_differing[1] * ((apart[1] * mass) .* (apart[2] * mass))));
  } else {
    target += sum(log(together * mass));
  }
}
