#include blocks/priors.stan
tau ~ gamma(2, 2 ./ prior_tau);
L_omega ~ lkj_corr_cholesky(2);
