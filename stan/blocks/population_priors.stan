#include blocks/priors.stan
free_tau ~ gamma(2, 2 ./ prior_tau);
free_L_omega ~ lkj_corr_cholesky(2);
