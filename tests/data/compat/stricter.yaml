retention:
  afterFinished: 30d
  rules:
    - {name: jobs, match: {ownerKinds: [Job]}, afterFinished: 1m}
orphans:
  after: never
