real<lower=0> theta;                         // the medians over graphs
real<lower=0> delta;
real<lower=0> b;
vector[J] beta;                              // the same in every graph
vector<lower=0>[3] tau;                      // the spread of log theta, log delta and log b
cholesky_factor_corr[3] L_omega;             // their correlations
