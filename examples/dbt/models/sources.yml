version: 2

sources:
  - name: tidegate
    schema: "{{ var('source') }}"
    quoting:
      schema: true
    tables:
      - name: orders__all
        description: Every order that a till ever had, once, even if the till has pruned it.
      - name: _corrections
        description: The rows that Tidegate may have removed, which a copy has to read again.
      - name: _source
        description: One row, which says through when Postgres has every till's changes.
        columns:
          - name: complete_through
            data_tests:
              # `dbt build` then fails, and leaves the last revenue as it is.
              - not_null
