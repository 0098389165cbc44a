import io.apicurio.registry.utils.converter.avro.AvroData;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.io.DecoderFactory;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.CachedSchemaRegistryClient;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.storage.Converter;

/**
 * Stands in for Confluent's AvroConverter, which Maven Central does not have. It joins Confluent's
 * own registry client to Apicurio's AvroData, which is a fork of Confluent's.
 */
public class StandInConverter implements Converter {
    private final AvroData avroData = new AvroData(100);
    private final Map<Integer, org.apache.avro.Schema> schemas = new HashMap<>();
    private CachedSchemaRegistryClient registry;

    @Override
    public void configure(Map<String, ?> settings, boolean isKey) {
        registry = new CachedSchemaRegistryClient((String) settings.get("schema.registry.url"), 100, settings);
    }

    @Override
    public byte[] fromConnectData(String topic, Schema schema, Object value) {
        throw new DataException("this converter only reads");
    }

    @Override
    public SchemaAndValue toConnectData(String topic, byte[] value) {
        if (value == null) {
            return SchemaAndValue.NULL;
        }
        try {
            int id = ByteBuffer.wrap(value).getInt(1);
            var registered = registry.getSchemaById(id);
            // Confluent's converter also asks for the version, by sending the whole schema back.
            int version = registry.getVersion(topic + "-value", registered);
            var schema = schemas.computeIfAbsent(
                id, unused -> new org.apache.avro.Schema.Parser().parse(registered.canonicalString()));
            var decoder = DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, null);
            return avroData.toConnectData(schema, new GenericDatumReader<>(schema).read(null, decoder), version);
        } catch (Exception error) {
            throw new DataException("cannot read a record of " + topic, error);
        }
    }
}
