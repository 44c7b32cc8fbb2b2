apiVersion: v2
name: kueue-gc
description: Deletes the Kueue Workloads that nothing needs any more, keeps their Jobs, and audits the queues.
type: application
version: 0.4.0
appVersion: "0.4.0"
keywords: [kueue, batch, garbage-collection]
