evaluators:
  - name: no_ids
    rule: no_uuid
  - name: few_listings
    where: {feature: assistant}
    rule: {type: item_count, path: $.listings, max: 5}
  - name: helpful
    where: {feature: assistant, origin: real}
    judge:
      model: scripted
      base_url: http://127.0.0.1:8765/v1
      rubric: The agent could pass the answer on to a client as it is.
