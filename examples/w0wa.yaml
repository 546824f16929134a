# Evolving dark energy from Planck, DESI's second release and the Union3 supernovae.
theory:
  camb:
    extra_args: {dark_energy_model: ppf, lens_potential_accuracy: 4}
likelihood:
  planck_2018_highl_plik.TTTEEE_lite_native:
  emuherd.cobaya.PlanckLowEll:
  planck_2018_lensing.native:
  bao.desi_dr2:
  sn.union3:
params:
  ombh2: {prior: [0.005, 0.1], ref: [0.0224, 0.0001], proposal: 0.0001}
  omch2: {prior: [0.001, 0.99], ref: [0.119, 0.001], proposal: 0.0005}
  theta_MC_100: {prior: [0.5, 10], ref: [1.041, 0.0002], proposal: 0.0002, drop: true}
  cosmomc_theta: {value: "lambda theta_MC_100: theta_MC_100 / 100", derived: false}
  tau: {prior: [0.01, 0.8], ref: [0.055, 0.006], proposal: 0.003}
  logA: {prior: [1.61, 3.91], ref: [3.05, 0.001], proposal: 0.003, drop: true}
  As: "lambda logA: 1e-10 * np.exp(logA)"
  ns: {prior: [0.8, 1.2], ref: [0.965, 0.004], proposal: 0.002}
  w: {prior: [-3, 1], ref: [-0.99, 0.02], proposal: 0.02}
  wa: {prior: [-3, 2], ref: [0, 0.05], proposal: 0.05}
  H0:
  omegam:
  sigma8:
  rdrag:
prior:
  early_matter_era: "lambda w, wa: 0 if w + wa < 0 else -np.inf"
sampler:
  mcmc: {Rminus1_stop: 0.02, learn_proposal_Rminus1_max: 30, max_tries: 10000}
