import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.types.Row;

/** Runs a file of Flink SQL, and prints each change to a query's result as a line of JSON. */
public class RunSql {
    public static void main(String[] arguments) throws Exception {
        Configuration settings = new Configuration();
        for (String name : List.of("rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host")) {
            settings.setString(name, "127.0.0.1");
        }
        settings.setString("parallelism.default", "2");
        settings.setString("table.local-time-zone", "UTC");
        TableEnvironment flink = TableEnvironment.create(settings);
        ObjectMapper json = new ObjectMapper();
        int query = 0;
        for (String statement : Files.readString(Path.of(arguments[0])).strip().split(";\\s*")) {
            if (statement.startsWith("SET")) {
                String[] quoted = statement.split("'");
                flink.getConfig().set(quoted[1], quoted[3]);
            } else if (statement.startsWith("SELECT")) {
                for (var rows = flink.executeSql(statement).collect(); rows.hasNext(); ) {
                    Row row = rows.next();
                    Map<String, String> values = new LinkedHashMap<>();
                    for (String name : row.getFieldNames(true)) {
                        Object value = row.getField(name);
                        values.put(name, value == null ? null : value.toString());
                    }
                    System.out.println(json.writeValueAsString(List.of(query, row.getKind().shortString(), values)));
                }
                query++;
            } else {
                flink.executeSql(statement);
            }
        }
        System.exit(0);
    }
}
