# One change at a time to the general detector, on a fifth of the pool, judged on Stormfront's validation split.
output_dir: outputs/runs/general-leads
jobs: 2
stages:
  - notebook: 05_hatebert
    name: retrained
    parameters: {model: FacebookAI/roberta-base, epochs: 1, batch_size: 64, max_length: 128, checkpoint_every: 1000}
  - notebook: 11_general
    grid: &fifth {seed: [0, 1], share: [0.2], epochs: [1], evaluate_on: [""], rival: [null]}
    parameters: {method: plain, named: 0}
  - {notebook: 11_general, grid: *fifth, parameters: {method: named}}
  - {notebook: 11_general, grid: *fifth, parameters: {method: swap, named: 0, swap: true}}
  - {notebook: 11_general, grid: *fifth, parameters: {method: offset, named: 0, strength: 1}}
  - {notebook: 11_general, grid: *fifth, parameters: {method: arlhad, named: 0, adversary: true}}
  - {notebook: 11_general, grid: *fifth, parameters: {method: no-prior, named: 0, prior: false}}
  - {notebook: 11_general, grid: *fifth, parameters: {method: all-harmless, named: 0, most_harmless: 100}}
  - {notebook: 11_general, grid: *fifth, parameters: {method: no-dynahate, named: 0, dataset: [implicit-hate, gab, reddit, hatemoji]}}
  - {notebook: 11_general, grid: *fifth, parameters: {method: all-layers, named: 0, frozen_layers: 0, learning_rate: 2e-5}}
  - {notebook: 11_general, grid: *fifth, parameters: {method: retrained, named: 0, model: "stage:retrained"}}
