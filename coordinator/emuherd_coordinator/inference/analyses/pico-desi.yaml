# Planck 2018 temperature and polarisation with DESI DR2's BAO, with curvature and w free.
theory:
  emuherd.cobaya.EmulatorTheory:
    emulator: pico

likelihood:
  planck_2018_highl_plik.TTTEEE_lite_native:
  emuherd.cobaya.PlanckLowEll:
  bao.desi_dr2:

params:
  ombh2:
    prior: {min: 0.005, max: 0.1}
    ref: {dist: norm, loc: 0.0224, scale: 0.0001}
    proposal: 0.0001
    latex: \Omega_\mathrm{b} h^2
  omch2:
    prior: {min: 0.001, max: 0.99}
    ref: {dist: norm, loc: 0.12, scale: 0.001}
    proposal: 0.0005
    latex: \Omega_\mathrm{c} h^2
  theta_MC_100:
    prior: {min: 0.5, max: 10}
    ref: {dist: norm, loc: 1.041, scale: 0.0004}
    proposal: 0.0002
    latex: 100\theta_\mathrm{MC}
  tau:
    prior: {min: 0.01, max: 0.8}
    ref: {dist: norm, loc: 0.055, scale: 0.006}
    proposal: 0.003
    latex: \tau
  logA:
    prior: {min: 1.61, max: 3.91}
    ref: {dist: norm, loc: 3.05, scale: 0.001}
    proposal: 0.003
    latex: \ln(10^{10} A_\mathrm{s})
  ns:
    prior: {min: 0.8, max: 1.2}
    ref: {dist: norm, loc: 0.965, scale: 0.004}
    proposal: 0.002
    latex: n_\mathrm{s}
  omk:
    prior: {min: -0.3, max: 0.3}
    ref: {dist: norm, loc: 0, scale: 0.001}
    proposal: 0.001
    latex: \Omega_k
  w:
    prior: {min: -1.5, max: -0.3}
    ref: {dist: norm, loc: -1, scale: 0.02}
    proposal: 0.02
    latex: w
  r: 0
  H0:
    latex: H_0
  omegam:
    latex: \Omega_\mathrm{m}
  sigma8:
    latex: \sigma_8

sampler:
  mcmc:
    Rminus1_stop: 0.01
    # The emulator is faster than the likelihood, so no parameter is worth stepping more often.
    measure_speeds: false
    oversample_power: 0
    learn_proposal_Rminus1_max: 30
    max_tries: 10000
