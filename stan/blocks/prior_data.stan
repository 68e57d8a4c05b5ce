vector[2] prior_theta;
vector[3] prior_delta;
vector[3] prior_b;
vector[2] prior_beta;
