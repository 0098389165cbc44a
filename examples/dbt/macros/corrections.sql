{# The model has every change from before this time. #}
{% macro read_through() %}
    (select coalesce(max(_read_through), '-infinity') from {{ this }})
{% endmacro %}

{% macro corrections() %}
    select from {{ source('tidegate', '_corrections') }} c
    where c.mirror_table = 'orders' and c.corrected_at >= {{ read_through() }}
{% endmacro %}

{# Whether an erasure, a purge or an expiry since then may have removed the row.
   The first test spares a scan when there was none. #}
{% macro is_corrected(row) %}
    exists ({{ corrections() }})
    and exists (
        {{ corrections() }}
        and coalesce(c._device = {{ row }}._device, true)
        and coalesce({{ row }}._mirrored_at <= c.mirrored_through, true)
    )
{% endmacro %}
