# One change at a time to the general detector, on a fifth of the pool, judged on Stormfront's validation split.
output_dir: outputs/runs/general-leads
jobs: 2
parameters: {share: 0.2, epochs: 1, evaluate_on: [], rival: null, link: null, save_model: false}
stages:
  - {notebook: 11_general, parameters: {method: plain}}
