---
__log_shipping_policy: "{{ __log_shipping_host.policy }}"
