"""Programs that several tests share."""

import shardroute


def lookup(table="", index="", element="f32", placement="shard(0)"):
    """`table[index]`, with more attributes for each argument."""
    return shardroute.Program(
        f"""
        shard.mesh @m [x = ?]
        #rows = #shard.sharding<@m, [{placement}]>
        func.func @main(%table: tensor<?x3x{element}> {{shard.sharding = #rows {table}}},
                        %index: tensor<?xi64> {{shard.sharding = #rows {index}}})
            -> tensor<?x3x{element}> {{
          %rows = shard.getitem %table[%index]
              : tensor<?x3x{element}>, tensor<?xi64> -> tensor<?x3x{element}>
          return %rows : tensor<?x3x{element}>
        }}""",
        name="lookup.mlir",
    )


UPDATE = shardroute.Program(
    """
    shard.mesh @m [x = ?]
    #rows = #shard.sharding<@m, [shard(0)]>
    func.func @main(%table: tensor<?xf32> {shard.sharding = #rows, shard.donate},
                    %index: tensor<?xi64> {shard.sharding = #rows},
                    %step: tensor<?xf32> {shard.sharding = #rows}) -> tensor<?xf32> {
      %new = shard.index_add %table[%index], %step dim 0
          : tensor<?xf32>, tensor<?xi64>, tensor<?xf32>
      return %new : tensor<?xf32>
    }"""
)
