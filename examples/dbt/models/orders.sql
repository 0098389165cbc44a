-- A copy of every order. Each run reads only the rows that have changed, or that a correction covers.
-- depends_on: {{ source('tidegate', '_corrections') }}
{{ config(
    materialized='incremental',
    unique_key=['_device', '_row'],
    indexes=[{'columns': ['_device', '_row'], 'unique': true}, {'columns': ['_read_through']}],
    pre_hook="{% if is_incremental() %} delete from {{ this }} o where {{ is_corrected('o') }} {% endif %}",
) }}

select
    _device,
    _row,
    sold_at::date as day,
    total::numeric as total,
    _copied_from,
    _mirrored_at,
    (select settled_through from {{ ref('as_of') }}) as _read_through
from {{ source('tidegate', 'orders__all') }} o
{% if is_incremental() %}
-- Rows from before Tidegate had `_mirrored_at` are read each time.
where _mirrored_at is null or _mirrored_at >= {{ read_through() }}
union
select _device, _row, sold_at::date, total::numeric, _copied_from, _mirrored_at,
    (select settled_through from {{ ref('as_of') }})
from {{ source('tidegate', 'orders__all') }} o
where {{ is_corrected('o') }}
{% endif %}
