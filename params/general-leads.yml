# One change at a time to the general detector, on a fifth of the pool, judged on Stormfront's validation split.
output_dir: outputs/runs/general-leads
jobs: 2
parameters: {share: 0.2, epochs: 1, named: 0, evaluate_on: [], rival: null}
stages:
  - {notebook: 11_general, parameters: {method: plain}}
  - {notebook: 11_general, parameters: {method: offset, strength: 1}}
  - {notebook: 11_general, parameters: {method: named, named: 0.15}}
  - {notebook: 11_general, parameters: {method: swap, swap: true}}
  - {notebook: 11_general, parameters: {method: deeper, model: sentence-transformers/all-MiniLM-L12-v2}}
  # The rest have no stored run.
  - {notebook: 11_general, parameters: {method: no-prior, prior: false}}
  - {notebook: 11_general, parameters: {method: no-dynahate, dataset: [implicit-hate, gab, reddit, hatemoji]}}
  - {notebook: 11_general, parameters: {method: arlhad, adversary: true}}
  - {notebook: 11_general, parameters: {method: roberta, model: FacebookAI/roberta-base}}
